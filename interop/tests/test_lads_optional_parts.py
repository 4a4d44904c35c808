"""Locks, sub-states, run ids, failing methods, and controllers with modes or parts (lads-server/doser.js)."""

from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from support.bench import ALIAS
from support.labgate import Agent, Json, Labgate
from support.lads_server import LadsServer, start_lads_server
from support.operator import ONE_MODE

pytestmark = ONE_MODE

LINE: Json = {"alias": ALIAS, "device": "Doser", "unit": "Line"}


@pytest.fixture(scope="module")
def shared_server() -> Iterator[LadsServer]:
    with start_lads_server("--doser") as server:
        yield server


@contextmanager
def under(rules: str, labgate: Labgate, server: LadsServer) -> Iterator[Agent]:
    instrument = f'[instruments.{ALIAS}]\ndriver = "lads"\naddress = "{server.url}"\ntimeout_s = 60'
    (labgate.home / "labgate.toml").write_text(f"{instrument}\n{rules}\n")
    with labgate.serve() as agent:
        yield agent


def on(channel: str, quantity: str, terms: str) -> str:
    return f'{{ instrument = "{ALIAS}", channel = "{channel}", quantity = "{quantity}", {terms} }}'


def start(agent: Agent, template: str = "Execute") -> Json:
    return agent.call("lads_start_program", **LINE, template_name=template)


def setting(function: str, value: object) -> Json:
    return LINE | {"function": function, "value": value}


def starting(function: str) -> Json:
    return LINE | {"function": function, "method_name": "Start"}


def objector(agent: Agent, tool: str, arguments: Json) -> str:
    return str(agent.refusal(tool, **arguments)["verdicts"][0]["rule_id"])


def written(server: LadsServer) -> list[tuple[str, object]]:
    return [("/".join(each["node"].split("/")[-2:]), each["value"]["value"]) for each in server.report().writes]


def unit_methods(server: LadsServer) -> list[str]:
    return [call["method"] for call in server.report().calls if "FunctionSet" not in call["object"]]


@pytest.mark.parametrize(
    ("switches", "methods", "state"),
    [
        ([], ["Stop"], "Stopped"),
        (["ends_before_stop"], ["Stop"], "Stopped"),
        (["refuses_stop"], ["Stop", "Abort"], "Aborted"),
        (["requires_lock"], ["Stop", "InitLock", "Stop", "ExitLock"], "Stopped"),
        (
            ["requires_lock", "refuses_stop"],
            ["Stop", "InitLock", "Stop", "ExitLock", "InitLock", "Abort", "ExitLock"],
            "Aborted",
        ),
    ],
)
def test_a_stop_goes_as_far_as_it_must_and_no_further(agent, server, switches, methods, state):
    start(agent)
    server.records(switches=switches)
    agent.call("emergency_stop")
    assert unit_methods(server) == ["StartProgram", *methods]
    assert agent.call("lads_get_state", **LINE)["state"] == state


@pytest.mark.parametrize("switch", ["internal_error", "unexpected_error"])
def test_a_start_that_fails_inside_the_server_is_unknown(agent, server, switch):
    server.records(switches=[switch])
    call = LINE | {"template_name": "Execute"}
    assert agent.refusal("lads_start_program", **call, request_id="a")["invocation"]["status"] == "Unknown"
    agent.refusal("lads_start_program", **call, request_id="a")
    assert server.report().methods == ["StartProgram"]
    refused = agent.refusal("lads_start_program", **LINE, template_name="Held")
    assert refused["invocation"]["status"] == "BadInvalidState"


def test_a_held_run_shows_its_sub_state_and_is_not_finished(agent):
    assert "sub_state" not in agent.call("lads_get_state", **LINE)
    assert start(agent, "Held")["sub_state"] == "Held"
    for tool in ["lads_get_state", "lads_describe_unit"]:
        shown = agent.call(tool, **LINE)
        assert (shown["state"], shown["sub_state"]) == ("Running", "Held")
    assert agent.call("lads_wait", **LINE, until="state", state="held", timeout_s=0)["reached"]
    assert not agent.call("lads_wait", **LINE, until="run_finished", timeout_s=0)["reached"]


def test_complete_ends_the_wait_for_a_run(agent):
    start(agent, "Complete")
    waited = agent.call("lads_wait", **LINE, until="run_finished", timeout_s=5)
    assert waited["reached"]
    assert (waited["state"], waited["sub_state"], waited["outcome"]) == ("Running", "Complete", "ended")


def test_a_result_is_found_and_tied_to_its_start_by_its_run_id_or_its_name(agent):
    run_id = start(agent)["invocation"]["run_id"]
    by_id = agent.call("lads_get_result", **LINE, run_id=run_id)
    by_name = agent.call("lads_get_result", **LINE, run_id=by_id["name"])
    assert by_id["name"] != by_id["run_id"] == run_id
    assert by_id["started_by_sha256"] == by_name["started_by_sha256"] is not None
    assert "has no result" in agent.refusal("lads_get_result", **LINE, run_id="id-0")["error"]


def test_a_unit_that_requires_its_lock_can_be_used(agent, server):
    server.records(switches=["requires_lock"])
    assert "InitLock" in agent.refusal("lads_start_program", **LINE, template_name="Execute")["advice"]
    assert agent.call("lads_call_method", **LINE, method_name="InitLock")["lock"]["locked"] is True
    start(agent)
    agent.call("lads_call_method", **LINE, method_name="RenewLock")
    assert agent.call("lads_call_method", **LINE, method_name="ExitLock")["lock"]["locked"] is False
    assert server.report().methods == ["StartProgram", "InitLock", "StartProgram", "RenewLock", "ExitLock"]


def test_breaking_another_clients_lock_needs_approval(agent, server):
    server.records(switches=["foreign_lock"])
    assert "did not change" in agent.call("lads_call_method", **LINE, method_name="InitLock")["advice"]
    assert agent.refusal("lads_call_method", **LINE, method_name="BreakLock")["approval_id"]
    assert server.report().methods == ["InitLock"]


def test_modes_and_parts_are_set_within_their_ranges(agent, server):
    assert agent.call("lads_set_target", **setting("Pump/Speed", 120))["target"]["value"] == 120
    assert "not in this mode" in " ".join(agent.call("lads_set_target", **setting("Flow", 5))["notes"])
    assert agent.call("lads_set_target", **setting("Pump", "Flow"))["mode"] == "Flow"
    assert agent.call("lads_set_target", **setting("Press/Base", 20))["target"]["unit"] == "N"
    assert agent.refusal("lads_set_target", **setting("Pump/Flow", 61))["range"] == {"min": 0, "max": 60}
    assert agent.refusal("lads_set_target", **setting("Pump", 1))["valid_functions"] == ["Pump/Flow", "Pump/Speed"]
    assert "Press/Base" in agent.refusal("lads_set_target", **setting("Press", 1))["valid_functions"]
    assert written(server) == [
        ("Speed/TargetValue", 120),
        ("Flow/TargetValue", 5),
        ("Pump/CurrentMode", 1),
        ("TargetValueSet/Base", 20),
    ]
    agent.call("lads_call_method", **starting("Pump"))
    agent.call("emergency_stop")
    assert server.report().methods == ["Start", "Stop"]


def test_no_other_mode_or_part_is_a_way_round_a_bound(labgate, server):
    bounds = [on("Pump/Speed", "target", "max = 100"), on("Press", "target", "max = 50")]
    with under(f"[rules.limits]\nbounds = [{', '.join(bounds)}]", labgate, server) as agent:
        for function, value in [("Pump/Speed", 101), ("Pump/Flow", 50), ("Pump", "Flow"), ("Press/Base", 60)]:
            assert objector(agent, "lads_set_target", setting(function, value)) == "limits"
        agent.call("lads_set_target", **setting("Pump/Speed", 100))
        agent.call("lads_call_method", **starting("Pump"))
        agent.call("lads_set_target", **setting("Pump/Speed", 50))
    assert written(server) == [("Speed/TargetValue", 100), ("Speed/TargetValue", 50)]


def test_a_start_is_judged_on_the_mode_and_the_parts_that_were_left_set(labgate, server):
    with under("", labgate, server) as agent:
        agent.call("lads_set_target", **setting("Pump", "Flow"))
        agent.call("lads_set_target", **setting("Press/Amplitude", 30))
    bounds = [on("Pump/Speed", "target", "max = 100"), on("Press/Amplitude", "target", "max = 10")]
    with under(f"[rules.limits]\nbounds = [{', '.join(bounds)}]", labgate, server) as agent:
        for controller in ["Pump", "Press"]:
            assert objector(agent, "lads_call_method", starting(controller)) == "limits"
        assert server.report().methods == []
        agent.call("lads_set_target", **setting("Pump", "Speed"))
        agent.call("lads_set_target", **setting("Press/Base", 60))
        agent.call("lads_set_target", **setting("Press/Amplitude", 10))
        for controller in ["Pump", "Press"]:
            agent.call("lads_call_method", **starting(controller))
    assert server.report().methods == ["Start", "Start"]


def test_no_other_mode_or_part_is_a_way_round_an_approval(labgate, server):
    effects = [on("Pump/Speed", "target", "min = 100"), on("Press", "target", "min = 50")]
    with under(f"[rules.approval]\neffects = [{', '.join(effects)}]", labgate, server) as agent:
        for function, value in [("Pump/Speed", 100), ("Pump/Flow", 50), ("Pump", "Flow"), ("Press/Base", 60)]:
            assert agent.refusal("lads_set_target", **setting(function, value))["approval_id"]
        agent.call("lads_set_target", **setting("Pump/Speed", 99))
    assert written(server) == [("Speed/TargetValue", 99)]


def test_no_mode_is_a_way_round_an_interlock(labgate, server):
    pairs = [
        (on("Pump/Speed", "target", "min = 100"), on("Press", "output", "is = true")),
        (on("Pump", "output", "is = true"), on("Press/Base", "target", "max = 5")),
    ]
    # One is broken from the start, and would trip before any call.
    table = "[[rules.interlock.interlocks]]\nfor = 3600"
    rules = "\n".join(f"{table}\nwhen = {when}\nneeds = {needs}" for when, needs in pairs)
    with under("", labgate, server) as agent:
        agent.call("lads_call_method", **starting("Pump"))
        agent.call("lads_set_target", **setting("Press/Base", 6))
    with under(rules, labgate, server) as agent:
        for function, value in [("Pump/Flow", 0.5), ("Pump/Speed", 20)]:
            assert objector(agent, "lads_set_target", setting(function, value)) == "interlock"
        agent.call("lads_set_target", **setting("Pump/Speed", 5))
    assert written(server) == [("TargetValueSet/Base", 6), ("Speed/TargetValue", 5)]
