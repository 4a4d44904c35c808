"""Servers and networks that are awkward, or that fail."""

from collections.abc import Iterator

import pytest

from support.bench import ALIAS, LONG_TEMPLATE, PROPERTIES, RHEOMETER, SAMPLES
from support.labgate import Agent
from support.lads_server import LadsServer, start_lads_server
from support.operator import ONE_MODE, configure, trust
from support.tcp_relay import tcp_relay

pytestmark = ONE_MODE

SWITCHES = ["--small-limits", "--small-pages", "--large-reply", "--string-ids", "--shift-namespaces", "--other-host"]


@pytest.fixture(scope="module")
def awkward() -> Iterator[LadsServer]:
    with start_lads_server(*SWITCHES) as server:
        yield server


def survey(agent: Agent):
    return [
        agent.call("lads_list_devices", alias=ALIAS),
        agent.call("lads_get_functional_units", alias=ALIAS, device="Rheometer"),
        agent.call("lads_get_state_machine_methods", **RHEOMETER),
        [template["description"] for template in agent.call("lads_list_program_templates", **RHEOMETER)["templates"]],
        agent.call("lads_get_sensor_value", **RHEOMETER, function="Temperature/Jacket")["value"],
    ]


def start_a_program(agent: Agent, server: LadsServer):
    agent.call("lads_start_program", **RHEOMETER, template_name=LONG_TEMPLATE, properties=PROPERTIES, samples=SAMPLES)
    assert server.report().methods == ["StartProgram"]
    (result,) = agent.call("lads_list_results", **RHEOMETER)["results"]
    assert (result["properties"], result["samples"]) == (PROPERTIES, SAMPLES)


@pytest.mark.parametrize(("security", "mode"), [("none", "None"), ("sign-and-encrypt", "SignAndEncrypt")])
def test_an_awkward_server_behind_a_forwarded_port_gives_what_a_plain_one_does(
    labgate, server, awkward, security, mode
):
    configure(labgate, server.url)
    with labgate.serve() as agent:
        expected = survey(agent)
    awkward.reset()
    with tcp_relay(awkward.port) as relay:
        configure(labgate, relay.url, security=security)
        trust(labgate, ALIAS)
        with labgate.serve() as agent:
            assert survey(agent) == expected
            start_a_program(agent, awkward)

    plain, seen = server.link(), awkward.link()
    assert [session["mode"] for session in seen["sessions"]] == [mode]
    assert plain["largest_read"] > seen["largest_read"] == 7
    assert plain["largest_browse"] > seen["largest_browse"] == 3
    assert seen["continuations"] > 0
    assert seen["string_ids"] > 0
    assert seen["longest_array"] > 1000
    assert seen["longest_string"] > 1 << 16
    assert awkward.lads_namespace != server.lads_namespace


def test_after_a_restart_with_other_indices_and_ids_the_next_call_is_right(labgate):
    with labgate.serve() as agent:
        with start_lads_server() as first:
            agent.call("lads_connect", alias=ALIAS, server_url=first.url, wait_timeout_s=60)
            expected = survey(agent)
        assert "Check that the" in agent.refusal("lads_get_state", **RHEOMETER)["error"]
        with start_lads_server("--port", str(first.port), "--shift-namespaces", "--string-ids") as second:
            assert second.lads_namespace != first.lads_namespace
            assert survey(agent) == expected
            start_a_program(agent, second)


def test_a_link_gone_silent_is_reported_and_the_next_call_is_right(labgate, server):
    with tcp_relay(server.port) as relay:
        configure(labgate, relay.url, timeout_s=8)
        with labgate.serve() as agent:
            expected = survey(agent)
            relay.silent = True
            refusal = agent.refusal("lads_start_program", **RHEOMETER, template_name=LONG_TEMPLATE)
            assert "did not answer" in refusal["error"]
            relay.silent = False
            assert survey(agent) == expected
    assert server.report().changes == []
    assert len(server.link()["sessions"]) == 2
