"""VXI-11 against python-vxi11's RPC classes, and serial over a pseudo-terminal. Both lead to the PLZ405W simulator."""

import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import termios

import pytest

from support.labgate import BINARY, PATIENCE_S
from support.operator import ONE_MODE
from support.serial_relay import start_serial_relay
from support.sim import start_sim
from support.vxi11_relay import start_port_mapper, start_vxi11_relay

# A transport does not depend on the revision of MCP.
pytestmark = ONE_MODE


@pytest.fixture
def sim():
    with start_sim("plz405w") as sim:
        sim.control("panel", text="CURR 2;COND 0.5")
        yield sim


@pytest.fixture
def relay(sim):
    with start_vxi11_relay(sim.port) as relay:
        yield relay


@pytest.fixture
def cable(sim):
    with start_serial_relay(sim.port) as cable:
        yield cable


def configure(labgate, address, timeout_s=30):
    table = f'[instruments.load]\ndriver = "kikusui-plz5w"\naddress = "{address}"\ntimeout_s = {timeout_s}\n'
    (labgate.home / "labgate.toml").write_text(table)


def serve(labgate, address, timeout_s=30):
    configure(labgate, address, timeout_s)
    return labgate.serve(LABGATE_ENABLE_SEND_RAW="1")


def assert_own_replies(agent):
    setpoints = agent.call("load_get_state")["setpoints"]
    assert (setpoints["current_a"], setpoints["conductance_s"]) == (2, 0.5)


@pytest.mark.parametrize(
    "settings",
    [{}, {"max_recv_size": 5}, {"chunk_size": 3}, {"fragment_size": 7}, {"line_feed": False}],
    ids=str,
)
def test_vxi11_carries_queries_and_changes_whole(labgate, sim, relay, settings):
    vars(relay).update(settings)
    with serve(labgate, f"tcpip0::127.0.0.1,{relay.port}::inst0::instr") as agent:
        assert agent.call("idn")["model"] == "PLZ405W"
        assert_own_replies(agent)
        agent.call("send_raw", command="curr 1.25")
        sim.control("fault", fault={"kind": "nonsense", "text": "#14\n0.5", "on": ":CONDuctance?"})
        assert agent.call("load_get_state")["setpoints"]["conductance_s"] == 0.5
    assert sim.changes() == [":CURRent 1.25"]
    assert relay.calls.count("create_link") == 1


def test_each_vxi11_fault_names_its_cause_and_the_next_call_gets_its_own_reply(labgate, sim, relay):
    with serve(labgate, f"vxi11://127.0.0.1:{relay.port}", timeout_s=2) as agent:
        for fault, cause in [
            ({"kind": "silence"}, "no reply within 2s"),
            ({"kind": "delay", "ms": 3000}, "no reply within 2s"),
            ({"kind": "drop"}, "closed the connection"),
        ]:
            sim.control("fault", fault=fault | {"on": ":CONDuctance?"})
            assert cause in agent.refusal("load_get_state")["error"]
            assert_own_replies(agent)
        relay.calls.clear()
        relay.read_error = 11
        assert "another program has locked" in agent.refusal("load_get_state")["error"]
        assert_own_replies(agent)
    assert [call for call in relay.calls if call.endswith("link")][:2] == ["destroy_link", "create_link"]


def test_a_change_over_a_vxi11_link_that_drops_is_not_sent_again(labgate, sim, relay):
    sim.control("fault", fault={"kind": "drop", "on": ":CURRent 1"})
    with serve(labgate, f"vxi11://127.0.0.1:{relay.port}") as agent:
        assert "unknown whether" in agent.refusal("send_raw", command="CURR 1;POW 2")["error"]
        agent.call("idn")
    assert sim.changes() == [":CURRent 1"]


def test_a_vxi11_device_that_does_not_exist_is_named(labgate, relay):
    with serve(labgate, f"vxi11://127.0.0.1:{relay.port}/inst1") as agent:
        assert "/inst1: the instrument has no device of that name" in agent.refusal("idn")["error"]


def test_the_port_mapper_leads_to_the_core_channel(labgate):
    private_network = ["unshare", "--map-root-user", "--net"]
    if sys.platform != "linux" or subprocess.run([*private_network, "true"]).returncode != 0:
        pytest.skip("port 111 needs a private network namespace")
    configure(labgate, "TCPIP::127.0.0.1::INSTR")
    command = [*private_network, sys.executable, __file__]
    output = subprocess.check_output(command, env=os.environ | labgate.environment, timeout=PATIENCE_S)
    assert json.loads(output)["model"] == "PLZ405W"


def identify_in_a_private_network():
    set_interface_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_interface_flags, struct.pack("16sH22x", b"lo", up))
    with start_sim("plz405w") as sim, start_vxi11_relay(sim.port) as relay, start_port_mapper(relay):
        subprocess.run([BINARY, "call", "idn"], check=True)


def test_serial_carries_queries_and_changes_with_the_settings_of_the_address(labgate, sim, cable):
    with serve(labgate, f"serial://{cable.path}?baud=19200&flow=rtscts&stop_bits=2") as agent:
        assert_own_replies(agent)
        agent.call("send_raw", command="curr 1.25")
        # Linux keeps a rate that was set as a number in termios2, which tcgetattr does not read.
        get_termios2 = 0x802C542A
        control, speed = struct.unpack("8xI28xI", fcntl.ioctl(cable.terminal, get_termios2, bytes(44)))
    assert speed == 19200
    assert control & termios.CRTSCTS
    assert control & termios.CSTOPB
    assert sim.changes() == [":CURRent 1.25"]
    assert cable.sent.startswith(b"*IDN?\n")


@pytest.mark.parametrize("query", [b":CONDuctance?", b"*IDN?"])
def test_a_late_reply_on_a_serial_line_is_not_taken_for_the_next(labgate, sim, cable, query):
    cable.hold_reply_to = query
    with serve(labgate, f"ASRL{cable.path}::INSTR", timeout_s=2) as agent:
        assert "no reply within 2s" in agent.refusal("load_get_state")["error"]
        # The late reply comes at once now, and the true one only after the line has been quiet for a while.
        sim.control("fault", fault={"kind": "delay", "ms": 400, "on": "*IDN?"})
        assert_own_replies(agent)
        assert_own_replies(agent)


@pytest.mark.parametrize("duty", ["latch", "deadline"])
def test_a_stop_and_a_deadline_follow_a_serial_link_to_its_new_port(labgate, sim, cable, tmp_path, duty):
    def run(*arguments):
        return subprocess.run([BINARY, *arguments], env=labgate.environment, capture_output=True, text=True)

    link = tmp_path / "usb-KIKUSUI-port0"
    link.symlink_to(cable.path)
    configure(labgate, f"serial://{link}")
    with (labgate.home / "labgate.toml").open("a") as file:
        file.write('[rules.time-budget]\nbudgets = [{ instrument = "load", channel = "CH1", max_on = 4 }]\n')
    assert run("call", "load_set_input", '{"on": true}').returncode == 0
    if duty == "latch":
        assert run("stop", "load").returncode == 0
    else:
        os.kill(json.loads(run("status", "--json").stdout)["pid"], signal.SIGKILL)

    with start_serial_relay(sim.port) as replugged:
        link.unlink()
        link.symlink_to(replugged.path)
        assert ("labgate reset" in run("call", "load_set", '{"current_a": 1}').stdout) == (duty == "latch")
        sim.wait_for(lambda state: not state["input"])
        assert run("service", "stop").returncode == 0


def test_silence_and_a_broken_block_on_a_serial_line_spoil_only_their_own_call(labgate, sim, cable):
    with serve(labgate, f"serial://{cable.path}", timeout_s=2) as agent:
        for fault, cause in [({"kind": "silence"}, "no reply"), ({"kind": "nonsense", "text": "#220abc"}, "broke off")]:
            sim.control("fault", fault=fault | {"on": ":CONDuctance?"})
            assert cause in agent.refusal("load_get_state")["error"]
            assert_own_replies(agent)


@pytest.mark.parametrize(
    "faults",
    [
        [{"kind": "ending", "text": "\r\n"}, {"kind": "header"}],
        [{"kind": "echo"}, {"kind": "prompt", "text": "> "}, {"kind": "split"}],
        [{"kind": "ending", "text": "\r"}, {"kind": "prompt", "text": ">"}, {"kind": "split"}],
    ],
    ids=["header", "echo", "prompt"],
)
def test_a_serial_line_stays_in_step_through_other_forms_of_reply(labgate, sim, cable, faults):
    for fault in faults:
        sim.control("fault", fault=fault | {"lasting": True})
    with serve(labgate, f"serial://{cable.path}") as agent:
        agent.call("send_raw", command="pow 12")
        assert_own_replies(agent)
    assert sim.changes() == [":POWer 12"]


def test_vxi11_gives_an_empty_reply_and_stays_in_step(labgate, sim, relay):
    sim.control("fault", fault={"kind": "nonsense", "text": "", "on": "*OPT?"})
    with serve(labgate, f"vxi11://127.0.0.1:{relay.port}") as agent:
        assert agent.call("send_raw", command="*OPT?;*OPC?")["responses"] == ["", "1"]
    assert relay.calls.count("create_link") == 1


if __name__ == "__main__":
    identify_in_a_private_network()
