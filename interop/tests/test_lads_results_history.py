"""History and events."""

import csv
import time
from pathlib import Path

from support.bench import ALIAS, RHEOMETER
from support.labgate import PATIENCE_S, Agent, Json, Labgate
from support.lads_server import LadsServer
from support.operator import ONE_MODE

pytestmark = ONE_MODE

VISCOSITY = {**RHEOMETER, "function": "Viscosity"}


def rows(history: Json) -> list[dict[str, str]]:
    with Path(history["csv"]["path"]).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_history_is_read_across_pages_and_says_what_span_there_was(agent: Agent, server: LadsServer) -> None:
    server.records(history=[[0, "UncertainLastUsableValue"], *([value, "Good"] for value in range(1, 2500))])
    history = agent.call("lads_read_history", **VISCOSITY, start="2025-12-31T00:00:00Z")
    assert [float(row["value"]) for row in rows(history)] == list(range(2500))
    assert history["qualities"] == {"good": 2499, "uncertain": 1, "bad": 0}
    assert history["summary"] == {"first": 1, "last": 2499, "min": 1, "max": 2499, "mean": 1250}
    assert (history["span"]["start"][:19], history["span"]["seconds"]) == ("2026-01-01T00:00:00", 2499)
    assert history["complete"]
    assert "later than asked" in history["note"]
    assert Path(history["plot"]["path"]).read_bytes().startswith(b"\x89PNG")

    part = agent.call("lads_read_history", **VISCOSITY, start="2026-01-01T01:00:10+01:00", end="2026-01-01T00:00:13Z")
    assert [float(row["value"]) for row in rows(part)] == [10, 11, 12]
    empty = agent.call("lads_read_history", **VISCOSITY, start="2027-01-01T00:00:00Z")
    assert (empty["count"], empty["span"], "csv" in empty) == (0, None, False)


def test_text_in_a_history_cannot_become_a_formula(agent: Agent, server: LadsServer) -> None:
    values = ["=1+1", " @SUM(A1)", "a;-2+3", 'plain, "quoted"', -4.5]
    server.records(history=[[value, "Good"] for value in values])
    cells = [row["value"] for row in rows(agent.call("lads_read_history", **VISCOSITY))]
    assert cells == ["'=1+1", "' @SUM(A1)", "a;'-2+3", 'plain, "quoted"', "-4.5"]


def test_a_value_without_history_says_so(agent: Agent) -> None:
    assert "keeps no history" in agent.refusal("lads_read_history", **RHEOMETER, function="Heater")["error"]


def events_up_to(agent: Agent, message: str) -> Json:
    deadline = time.monotonic() + PATIENCE_S
    while True:
        recent = agent.call("lads_recent_events", alias=ALIAS, limit=200)
        if recent["events"] and recent["events"][0]["message"] == message:
            return recent
        assert time.monotonic() < deadline, recent
        time.sleep(0.1)


def test_a_burst_of_events_arrives_whole_and_old_ones_give_way(agent: Agent, server: LadsServer) -> None:
    since = agent.call("lads_recent_events", alias=ALIAS)["known_since"]
    server.records(events=[[f"event {number}", 900 if number == 7 else 0] for number in range(100)])
    recent = events_up_to(agent, "event 99")
    assert [event["message"] for event in recent["events"][:100]] == [f"event {n}" for n in reversed(range(100))]
    assert (recent["events"][0]["type"], recent["known_since"]) == ("BaseEventType", since)
    severe = agent.call("lads_recent_events", alias=ALIAS, min_severity=900)["events"]
    assert [event["message"] for event in severe] == ["event 7"]

    for burst in ("a", "b"):
        server.records(events=[[f"{burst}{number}", 0] for number in range(500)])
        recent = events_up_to(agent, f"{burst}499")
    assert recent["total"] == 1000
    assert recent["known_since"] > since


def test_a_server_that_refuses_subscriptions_still_works(labgate: Labgate, server: LadsServer) -> None:
    server.records(switches=["no_subscriptions"])
    with labgate.serve() as agent:
        agent.call("lads_connect", alias=ALIAS, server_url=server.url)
        assert "BadTooManySubscriptions" in agent.refusal("lads_recent_events", alias=ALIAS)["error"]
        assert agent.call("lads_get_state", **RHEOMETER)["state"] == "Stopped"
