"""The rules on an outside LADS server that has a door and can sleep (lads-server/quirks.js)."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from support.bench import ALIAS
from support.labgate import Agent, Json, Labgate
from support.lads_server import LadsServer, start_lads_server

CELL: Json = {"alias": ALIAS, "device": "Workstation"}
RULES = """
[[rules.interlock.interlocks]]
when = { instrument = "bench", channel = "Cell/Heater", quantity = "output", is = true }
needs = { instrument = "bench", channel = "Cell/Door", quantity = "state", is = ["closed", "locked"] }
"""


@pytest.fixture(scope="module")
def shared_server() -> Iterator[LadsServer]:
    with start_lads_server("--quirks") as server:
        yield server


@pytest.fixture
def agent(server: LadsServer, compile_cache: Path, tmp_path: Path) -> Iterator[Agent]:
    (tmp_path / "labgate.toml").write_text(f'[instruments.{ALIAS}]\ndriver = "lads"\naddress = "{server.url}"\n{RULES}')
    with Labgate(tmp_path, tmp_path / "stderr.log", compile_cache, "auto").serve() as session:
        yield session


def refused_by(agent: Agent, tool: str, **arguments: str) -> str:
    return str(agent.refusal(tool, **CELL, **arguments)["verdicts"][0]["rule_id"])


def test_the_heater_never_runs_behind_an_open_door(agent: Agent, server: LadsServer) -> None:
    agent.call("lads_call_method", **CELL, function="Door", method_name="Open")
    assert refused_by(agent, "lads_call_method", function="Heater", method_name="Start") == "interlock"
    assert refused_by(agent, "lads_start_program", template_name="Measure") == "interlock"
    agent.call("lads_call_method", **CELL, function="Door", method_name="Close")
    agent.call("lads_call_method", **CELL, function="Heater", method_name="Start")
    assert refused_by(agent, "lads_call_method", function="Door", method_name="Open") == "interlock"
    assert server.report().methods == ["Open", "Close", "Start"]


def test_nothing_starts_on_a_sleeping_device(agent: Agent, server: LadsServer) -> None:
    agent.call("lads_call_method", **CELL, method_name="GotoSleep")
    assert refused_by(agent, "lads_call_method", function="Heater", method_name="Start") == "lads-run-guard"
    assert refused_by(agent, "lads_start_program", template_name="Measure") == "lads-run-guard"
    agent.call("lads_call_method", **CELL, method_name="GotoOperate")
    agent.call("lads_call_method", **CELL, function="Heater", method_name="Start")
    assert server.report().methods == ["GotoSleep", "GotoOperate", "Start"]
