"""The author's loop with real toolchains: scaffold, build, test, install, and see the plugin at work."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from support.labgate import BINARY, REPOSITORY
from support.operator import ONE_MODE
from support.sim import start_sim

# The protocol revision has no bearing here, and a Python component is slow to compile.
pytestmark = ONE_MODE
SLOW = pytest.mark.skipif(not os.environ.get("LABGATE_SLOW_TESTS"), reason="takes minutes; set LABGATE_SLOW_TESTS")

TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "labgate"
RUST = TOOLS / "rust-1.96.0" / "bin"
TARGET = TOOLS / "plugin-target"
# .ci/cargo-component sets RUSTC_BOOTSTRAP. Without it here too, the shared macros would be rebuilt.
TOOLCHAIN = {
    "CARGO": str(RUST / "cargo"),
    "RUSTC": str(RUST / "rustc"),
    "RUSTC_BOOTSTRAP": "1",
    "CARGO_TARGET_DIR": str(TARGET),
}


def plugin(labgate, folder, *arguments, status=0):
    environment = os.environ | labgate.environment | TOOLCHAIN
    command = [BINARY, "plugin", *arguments, "--json"]
    ran = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, timeout=1200)
    assert ran.returncode == status, ran.stdout
    return json.loads(ran.stdout)


def with_cargo_component(labgate, project):
    command = [REPOSITORY / ".ci" / "cargo-component", "build", "--release"]
    subprocess.run(command, cwd=project, env=os.environ | {"CARGO_TARGET_DIR": str(TARGET)}, check=True)
    return TARGET / "wasm32-wasip1" / "release" / f"{project.name.replace('-', '_')}.wasm"


def with_labgate(labgate, project):
    return project / plugin(labgate, project, "build")["file"]


@pytest.mark.parametrize(
    ("name", "language", "build", "cases"),
    [
        pytest.param("by-component", "rust", with_cargo_component, 8, id="cargo_component", marks=SLOW),
        pytest.param("by-cargo", "rust", with_labgate, 8, id="plain_cargo"),
        pytest.param("by-python", "python", with_labgate, 6, id="componentize_py"),
    ],
)
def test_a_scaffolded_rule_refuses_a_command_in_a_running_server(labgate, tmp_path, name, language, build, cases):
    plugin(labgate, tmp_path, "new", name, "--lang", language)
    project = tmp_path / name
    component = build(labgate, project)
    assert plugin(labgate, project, "test", component)["passed"] == cases

    with start_sim("plz405w") as load:
        (labgate.home / "labgate.toml").write_text(load.table("load", "kikusui-plz5w"))
        with labgate.serve() as agent:
            agent.call("load_set", current_a=4)
            plugin(labgate, project, "install", component)
            assert agent.refusal("load_set", current_a=5)["verdicts"][0]["rule_id"] == name
            assert "4 A is more than" in agent.refusal("load_set_input", on=True)["error"]
            agent.call("load_set", current_a=3)
        assert load.changes() == [":CURRent 4", ":CURRent 3"]


def test_an_edit_that_breaks_a_rule_fails_its_cases(labgate, tmp_path):
    plugin(labgate, tmp_path, "new", "edited")
    project = tmp_path / "edited"
    assert plugin(labgate, project, "test")["ok"]
    source = project / "src" / "lib.rs"
    source.write_text(source.read_text().replace("Some(max)", "Some(max - 0.1)"))
    failed = [case for case in plugin(labgate, project, "test", status=1)["cases"] if not case["ok"]]
    assert [case["differences"] for case in failed] == [[{"key": "verdict", "expected": "allow", "actual": "deny"}]]


@pytest.mark.parametrize("language", ["rust", "python"])
def test_a_scaffolded_watch_trips_a_bath_that_heats_too_fast(labgate, tmp_path, language):
    plugin(labgate, tmp_path, "new", "rise", "--kind", "watch", "--lang", language)
    project = tmp_path / "rise"
    component = with_labgate(labgate, project)
    assert plugin(labgate, project, "test", component)["passed"] == 5
    plugin(labgate, project, "install", component)

    (labgate.home / "bath.toml").write_bytes(subprocess.check_output([BINARY, "sim", "heater", "--description"]))
    sensor = '{ instrument = "bath", channel = "CH1", quantity = "measured-temperature", max_per_s = 2 }'
    with start_sim("heater") as bath:
        more = f'settings_file = "bath.toml"\n[rules.rise]\nsensors = [{sensor}]\n'
        (labgate.home / "labgate.toml").write_text(bath.table("bath", "scpi-generic") + more)
        with labgate.serve() as agent:
            agent.call("bath_set", pump=True, heater=True)
            bath.wait_for(lambda state: state["temperature"] > 22.5)
            bath.control("panel", text="BLOCK ON")
            bath.wait_for(lambda state: not state["output"])
            assert "rises by" in agent.refusal("bath_set", heater=True)["error"]


@pytest.mark.parametrize("kind", ["rule", "driver"])
def test_a_scaffolded_project_passes_its_own_quick_test(labgate, tmp_path, kind):
    plugin(labgate, tmp_path, "new", "quick", "--kind", kind)
    # The release profile shares its macros with the other builds.
    command = [TOOLCHAIN["CARGO"], "test", "--release"]
    environment = os.environ | TOOLCHAIN
    ran = subprocess.run(command, cwd=tmp_path / "quick", env=environment, stdout=subprocess.PIPE, text=True)
    assert ran.returncode == 0, ran.stdout
    assert "1 passed" in ran.stdout


@pytest.mark.parametrize(
    ("language", "build"),
    [
        pytest.param("rust", with_cargo_component, id="cargo_component", marks=SLOW),
        pytest.param("rust", with_labgate, id="plain_cargo"),
        pytest.param("python", with_labgate, id="componentize_py", marks=SLOW),
    ],
)
def test_a_scaffolded_driver_works_a_supply_under_the_rules(labgate, tmp_path, language, build):
    plugin(labgate, tmp_path, "new", "my-supply", "--kind", "driver", "--lang", language)
    project = tmp_path / "my-supply"
    component = build(labgate, project)
    assert plugin(labgate, project, "test", component)["passed"] == 4

    with start_sim("dp832") as supply:
        bound = '{ instrument = "psu", channel = "CH1", quantity = "voltage", max = 5 }'
        limits = f"[rules.limits]\nbounds = [{bound}]\n"
        (labgate.home / "labgate.toml").write_text(supply.table("psu", "my-supply") + limits)
        plugin(labgate, project, "install", component)
        with labgate.serve() as agent:
            assert agent.refusal("psu_set", channel="CH1", voltage=12)["verdicts"][0]["rule"] == "limits"
            assert supply.changes() == []
            agent.call("psu_set", channel="CH1", voltage=3.3, current=0.5, output=True)
            assert supply.changes() == [":SOURce1:CURRent 0.5", ":SOURce1:VOLTage 3.3", ":OUTPut CH1,ON"]
            state = agent.call("psu_read", channel="CH1")
            assert (state["voltage"], state["current"], state["output"]) == (3.3, 0.5, True)
            agent.call("emergency_stop")
            assert agent.call("psu_read", channel="CH1")["output"] is False
