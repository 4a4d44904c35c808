"""Targets, methods and waiting, on a device that has the faults of real ones (lads-server/quirks.js)."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from support.bench import ALIAS
from support.labgate import Agent, Json, Labgate
from support.lads_server import LadsServer, start_lads_server
from support.tcp_relay import tcp_relay

CELL: Json = {"alias": ALIAS, "device": "Workstation"}
HEATER: Json = CELL | {"function": "Heater"}
UNIT = "Workstation/Cell"
FUNCTIONS = "Workstation/FunctionalUnitSet/Cell/FunctionSet"


@pytest.fixture(scope="module")
def shared_server() -> Iterator[LadsServer]:
    with start_lads_server("--quirks") as server:
        yield server


@pytest.fixture(scope="module")
def session(
    shared_server: LadsServer, compile_cache: Path, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Agent]:
    """One for all the tests, since nothing here depends on the protocol mode."""
    home = tmp_path_factory.mktemp("control")
    # What the driver says of a write during a run shows only if the write is let through.
    (home / "labgate.toml").write_text('[rules.lads-run-guard]\nenforce = "monitor"\n')
    with Labgate(home, home / "stderr.log", compile_cache, "auto").serve() as agent:
        agent.call("lads_connect", alias=ALIAS, server_url=shared_server.url)
        yield agent


@pytest.fixture
def agent(session: Agent, server: LadsServer) -> Agent:
    return session


def effects(agent: Agent, tool: str, **arguments: Any) -> list[tuple[Any, ...]]:
    planned = agent.call(tool, **arguments, dry_run=True)["effects"]
    return [(each["kind"], each["channel"], each["quantity"], each["value"]) for each in planned]


def functions(agent: Agent) -> dict[str, Json]:
    return {each["function"]: each for each in agent.call("lads_describe_unit", **CELL)["functions"]}


def start(agent: Agent, **arguments: Any) -> Json:
    return agent.call("lads_start_program", **CELL, template_name="Measure", **arguments)


def test_connecting_and_describing_take_at_most_40_requests(agent: Agent, server: LadsServer) -> None:
    with tcp_relay(server.port) as relay:
        agent.call("lads_connect", alias="counted", server_url=relay.url)
        assert len(agent.call("lads_describe_unit", alias="counted", device="Workstation")["functions"]) == 8
        # The last chunk of a request: for a service, or for opening a channel.
        assert 10 < relay.sent.count(b"MSGF") + relay.sent.count(b"OPNF") <= 40


def test_a_description_has_nested_functions_methods_templates_and_properties(agent: Agent) -> None:
    unit = agent.call("lads_describe_unit", **CELL)
    assert (unit["device_state"], unit["state"], unit["templates"][0]["name"]) == ("Operate", "Stopped", "Measure")
    assert [method["name"] for method in unit["device_methods"]] == ["GotoOperate", "GotoSleep"]
    assert {"name": "Temperature", "target_of": ["Heater"]} in unit["properties"]
    methods = {method["name"]: method.get("arguments") for method in unit["methods"]}
    assert [each["type"] for each in methods["RegisterWeight"]] == ["String", "Byte", "Float[]"]
    pan = functions(agent)["Weight/Pan"]
    assert (pan["kind"], pan["value"], pan["unit"], pan["state"]) == ("controller", 22, "°C", "Stopped")
    assert pan["target"]["range"] == {"min": 20, "max": 80}
    assert pan["time"]


def test_null_structures_empty_states_and_missing_nameplates_are_unknown(agent: Agent) -> None:
    found = functions(agent)
    assert (found["Shear"]["unit"], "range" in found["Shear"], found["Spindle"]["state"]) == ("", False, None)
    assert {"name": "SetTare", "arguments": []} in agent.call("lads_describe_unit", **CELL)["methods"]
    assert agent.call("lads_list_devices", alias=ALIAS)["devices"][-1]["serial_number"] is None


def test_only_a_value_of_good_quality_ends_a_wait(agent: Agent) -> None:
    wait = partial(agent.call, "lads_wait", **CELL, until="value", tolerance=0.1, timeout_s=0.3)
    weight, shear = wait(function="Weight", value=12.5), wait(function="Shear", value=1.6)
    assert (weight["reached"], weight["status"]) == (False, "UncertainSensorNotAccurate")
    assert (shear["reached"], shear["status"]) == (True, "GoodDependentValueChanged")


def test_a_target_is_written_to_the_live_node_of_a_function_that_is_not_enabled(
    agent: Agent, server: LadsServer
) -> None:
    result = agent.call("lads_set_target", **HEATER, value=37)
    assert result["target"]["value"] == 37
    assert "not running" in result["notes"][0]
    (write,) = server.report().changes
    assert (write["node"], write["value"]["dataType"]) == (f"{FUNCTIONS}/Heater/TargetValue", "Double")
    assert agent.call("lads_set_target", **CELL, function="Weight/Pan", value=30)["target"]["value"] == 30


def test_a_write_that_is_answered_good_and_ignored_is_an_error(agent: Agent) -> None:
    failure = agent.refusal("lads_set_target", **CELL, function="Stuck", value=37)
    assert "does not read back" in failure["error"]
    assert failure["target"]["value"] == 25


@pytest.mark.parametrize("value", [80.5, -200, 1e308, "NaN", "inf", "37 °C", "", True])
def test_no_route_sends_a_target_that_is_out_of_range(agent: Agent, server: LadsServer, value: Any) -> None:
    for refusal in (
        agent.refusal("lads_set_target", **HEATER, value=value),
        agent.refusal(
            "lads_call_method", **HEATER, method_name="StartWithTargetValue", arguments={"TargetValue": value}
        ),
        agent.refusal("lads_call_method", **HEATER, method_name="ModifyTargetValueBy", arguments={"Value": value}),
        agent.refusal("lads_start_program", **CELL, template_name="Measure", properties={"temperature": str(value)}),
    ):
        assert "takes 20 to 80 °C" in refusal["error"] or "takes a finite number" in refusal["error"]
    assert server.report().changes == []


def test_every_route_to_a_target_has_the_same_effect(agent: Agent) -> None:
    same = ("set", f"{UNIT}/Heater", "target", 37)
    method = partial(effects, agent, "lads_call_method", **HEATER)
    program = partial(effects, agent, "lads_start_program", **CELL, template_name="Measure")
    assert effects(agent, "lads_set_target", **HEATER, value=37) == [same]
    assert method(method_name="ModifyTargetValueBy", arguments={"Value": 12}) == [same]
    on = ("switch", f"{UNIT}/Heater", "output", True)
    assert method(method_name="StartWithTargetValue", arguments={"TargetValue": 37}) == [same, on]
    assert program(properties={"Temperature": "37"}) == [same, ("start", UNIT, "program", "Measure")]
    assert program(properties={"Enabled": "true"})[0][0] == "opaque"
    twice = {"Temperature": "37", "TEMPERATURE": "60"}
    assert "only one" in agent.refusal("lads_start_program", **CELL, template_name="Measure", properties=twice)["error"]


def test_methods_that_set_a_target_read_it_back(agent: Agent) -> None:
    call = partial(agent.call, "lads_call_method", **HEATER)
    started = call(method_name="StartWithTargetValue", arguments={"TargetValue": 40})
    assert (started["invocation"]["status"], started["state"], started["target"]["value"]) == ("Good", "Running", 40)
    assert call(method_name="ModifyTargetValueBy", arguments={"Value": -2.5})["target"]["value"] == 37.5


def test_labels_are_the_targets_own_and_are_sent_in_its_type(agent: Agent, server: LadsServer) -> None:
    spindle = CELL | {"function": "Spindle"}
    for wrong in ("c", 3):
        assert agent.refusal("lads_set_target", **spindle, value=wrong)["valid_labels"] == ["LV-1", "LV-2", "RV-7"]
    agent.refusal("lads_set_target", **spindle, value=1.5)
    assert effects(agent, "lads_set_target", **spindle, value="rv-7") == [("set", f"{UNIT}/Spindle", "target", 2)]
    chosen = agent.call("lads_set_target", **spindle, value="RV-7")
    assert (chosen["target"]["value"], chosen["target"]["label"], chosen["label"]) == (2, "RV-7", "a")
    assert agent.call("lads_set_target", **CELL, function="Lamp", value="Lit")["target"]["value"] is True
    assert [write["value"]["dataType"] for write in server.report().writes] == ["UInt32", "Boolean"]


@pytest.mark.parametrize(
    ("place", "channel", "steps"),
    [
        ({"function": "Door"}, f"{UNIT}/Door", {"Open": "Opened", "Close": "Closed"}),
        ({}, "Workstation", {"GotoSleep": "Sleep", "GotoOperate": "Operate"}),
    ],
)
def test_a_state_effect_names_the_state_that_follows(agent: Agent, place: Json, channel: str, steps: Json) -> None:
    for name, state in steps.items():
        planned = effects(agent, "lads_call_method", **CELL, **place, method_name=name)
        assert planned == [("set", channel, "state", state)]
        assert agent.call("lads_call_method", **CELL, **place, method_name=name)["state"] == state
        assert agent.call("lads_wait", **CELL, **place, until="state", state=state)["reached"]


def test_a_vendors_method_is_checked_against_its_declaration_and_is_opaque(agent: Agent, server: LadsServer) -> None:
    weigh = CELL | {"method_name": "RegisterWeight"}
    good = {"SampleId": "S-42", "Repeats": 255, "Masses": [1, 2.5]}
    for wrong, cause in (
        ({"Repeats": 256}, "0 to 255"),
        ({"SampleId": 42}, "takes text"),
        ({"Masses": 1}, "takes a list"),
        ({"Masses": [1e39]}, "finite"),
        ({"Mass": 1}, "no argument `Mass`"),
    ):
        assert cause in agent.refusal("lads_call_method", **weigh, arguments=good | wrong)["error"]
    assert len(agent.refusal("lads_call_method", **weigh)["declared_arguments"]) == 3
    assert [each[0] for each in effects(agent, "lads_call_method", **weigh, arguments=good)] == ["opaque"]
    assert [each[0] for each in effects(agent, "lads_call_method", **CELL, method_name="SetTare")] == ["opaque"]
    assert agent.refusal("lads_call_method", **weigh, arguments=good)["verdicts"]
    assert server.report().changes == []


def test_a_method_that_is_not_executable_is_not_offered_or_sent(agent: Agent, server: LadsServer) -> None:
    rheometer = {"alias": ALIAS, "device": "Rheometer"}
    assert "not executable" in agent.refusal("lads_call_method", **rheometer, method_name="Start")["error"]
    assert "Start" not in [method["name"] for method in agent.call("lads_describe_unit", **rheometer)["methods"]]
    assert server.report().changes == []


def test_a_units_start_gets_an_empty_property_list(agent: Agent) -> None:
    assert agent.call("lads_call_method", **CELL, method_name="Start")["state"] == "Running"


def test_results_tell_of_ignored_properties_writes_in_a_run_and_what_runs_on(agent: Agent) -> None:
    assert start(agent, properties={"Speed": "30", "Temperature": "30"})["undeclared_properties"] == ["Speed"]
    agent.call("lads_call_method", **HEATER, method_name="Start")
    (note,) = agent.call("lads_set_target", **HEATER, value=60)["notes"]
    assert "run is in progress" in note
    stopped = agent.call("lads_call_method", **CELL, method_name="Stop")
    assert (stopped["state"], stopped["running_controllers"]) == ("Stopped", ["Heater"])


def test_a_run_has_finished_only_when_its_result_is_complete(agent: Agent, server: LadsServer) -> None:
    wait = partial(agent.call, "lads_wait", **CELL, until="run_finished")
    run_id = start(agent)["invocation"]["run_id"]
    early = wait(timeout_s=0.3)
    assert (early["reached"], early["run_id"], "outcome" in early) == (False, run_id, False)
    agent.call("lads_call_method", **CELL, method_name="Stop")
    finished = wait()
    assert server.report().runs == [{"completed": run_id}]
    assert (finished["reached"], finished["run_id"], finished["outcome"]) == (True, run_id, "ended")

    start(agent)
    again = wait(run_id=run_id)
    assert (again["reached"], again["stopped"], again["state"]) == (True, finished["stopped"], "Running")


def test_an_aborted_run_whose_result_is_deleted_is_not_called_ended(agent: Agent) -> None:
    run = CELL | {"until": "run_finished", "run_id": start(agent)["invocation"]["run_id"]}
    agent.call("lads_call_method", **CELL, method_name="Abort")
    assert agent.call("lads_wait", **run)["outcome"] == "aborted"
    agent.call("lads_call_method", **CELL, method_name="Clear")
    assert "has no result" in agent.refusal("lads_wait", **run)["error"]


def test_an_emergency_stop_ends_what_a_units_own_stop_leaves_running(labgate: Labgate, server: LadsServer) -> None:
    with labgate.serve() as agent:
        agent.call("lads_connect", alias=ALIAS, server_url=server.url)
        start(agent)
        agent.call("lads_call_method", **HEATER, method_name="Start")
        (report,) = agent.call("emergency_stop")["instruments"]
        read_back = {each["channel"]: each["value"] for each in report["read_back"]}
        assert (read_back[UNIT], read_back[f"{UNIT}/Heater"]) == (False, False)
        assert functions(agent)["Heater"]["state"] == "Stopped"
