"""Connecting, aliases and log-in."""

import pytest

from support.bench import ALIAS, RHEOMETER, SAMPLES, SHORT_TEMPLATE
from support.labgate import Labgate
from support.lads_server import LadsServer

REI_LADS_TOOLS = {
    "lads_call_state_machine_method",
    "lads_connect",
    "lads_connect_by_alias",
    "lads_get_functional_units",
    "lads_get_sensor_value",
    "lads_get_state",
    "lads_get_state_machine_methods",
    "lads_list_aliases",
    "lads_list_devices",
    "lads_list_program_templates",
    "lads_list_results",
    "lads_list_witness_recent",
    "lads_register_alias",
    "lads_show_witness",
    "lads_start_program",
}


def test_the_tools_of_rei_lads_mcp_are_listed_and_connecting_adds_none(labgate: Labgate, server: LadsServer) -> None:
    with labgate.serve() as agent:
        before = agent.tool_names()
        agent.call("lads_connect", alias=ALIAS, server_url=server.url)
        assert agent.tool_names() == before
    assert before >= REI_LADS_TOOLS
    assert "send_raw" not in before


def test_connecting_changes_nothing(labgate: Labgate, server: LadsServer) -> None:
    with labgate.serve() as agent:
        link = agent.call("lads_connect", alias=ALIAS, server_url=server.url)
    assert (link["alias"], link["server_url"], link["connected"]) == (ALIAS, server.url, True)
    assert link["identity"]
    assert server.report().changes == []


def test_a_registered_alias_lasts_across_a_restart(labgate: Labgate, server: LadsServer) -> None:
    with labgate.serve() as agent:
        assert agent.call("lads_list_aliases")["aliases"] == []
        registered = agent.call("lads_register_alias", alias=ALIAS, server_url=server.url, description="Room 12")
        assert (registered["alias"], registered["server_url"]) == (ALIAS, server.url)
    with labgate.serve() as agent:
        (entry,) = agent.call("lads_list_aliases")["aliases"]
        assert (entry["alias"], entry["server_url"], entry["description"]) == (ALIAS, server.url, "Room 12")
        assert agent.call("lads_connect_by_alias", alias=ALIAS)["connected"] is True
        assert agent.call("lads_get_state", **RHEOMETER)["state"] == "Stopped"


def test_an_unknown_alias_is_named_in_the_error(labgate: Labgate) -> None:
    with labgate.serve() as agent:
        assert "nowhere" in agent.refusal("lads_connect_by_alias", alias="nowhere")["error"]


def test_a_server_that_wants_a_log_in_refuses_an_anonymous_one(labgate: Labgate, guarded: LadsServer) -> None:
    with labgate.serve() as agent:
        agent.refusal("lads_connect", alias=ALIAS, server_url=guarded.url)
    assert guarded.report().log_ins == []


def test_a_wrong_password_fails_and_the_right_one_then_works(labgate: Labgate, guarded: LadsServer) -> None:
    log_in = {"alias": ALIAS, "server_url": guarded.url, "user": guarded.user}
    with labgate.serve() as agent:
        refusal = agent.refusal("lads_connect", **log_in, password="not-the-Passw0rd")
        assert "not-the-Passw0rd" not in str(refusal)
        # Only once, since repeated failures lock real accounts.
        assert guarded.report().log_ins == [{"user": guarded.user, "accepted": False}]

        agent.call("lads_connect", **log_in, password=guarded.password)
        assert agent.call("lads_get_state", **RHEOMETER)["state"] == "Stopped"
    assert guarded.report().log_ins[-1] == {"user": guarded.user, "accepted": True}


@pytest.mark.parametrize("tool", ["lads_connect", "lads_register_alias"])
def test_the_password_is_in_no_file_log_or_result(labgate: Labgate, guarded: LadsServer, tool: str) -> None:
    with labgate.serve() as agent:
        results = [
            agent.call(tool, alias=ALIAS, server_url=guarded.url, user=guarded.user, password=guarded.password),
            agent.call("lads_connect_by_alias", alias=ALIAS),
            agent.call("lads_start_program", **RHEOMETER, template_name=SHORT_TEMPLATE, samples=SAMPLES),
            agent.call("lads_list_aliases"),
            agent.call("lads_list_witness_recent"),
        ]
    assert guarded.report().methods == ["StartProgram"]
    assert guarded.password not in str(results)

    files = [path for path in labgate.home.rglob("*") if path.is_file()]
    assert any(path.suffix == ".jsonl" for path in files), "the search must cover a ledger"
    assert [path for path in [*files, labgate.log] if guarded.password.encode() in path.read_bytes()] == []
