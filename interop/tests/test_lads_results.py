"""Results and their files, and the ways in which real servers get them wrong."""

import hashlib
import json
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from support.bench import ALIAS, LONG_TEMPLATE, PROPERTIES, RHEOMETER, SAMPLES, SHORT_TEMPLATE, wait_until_stopped
from support.labgate import Agent, Json, Labgate
from support.lads_server import LadsServer
from support.operator import ONE_MODE

pytestmark = ONE_MODE

CONTENTS = [b'{"points": 2}', "".join(f"{row}\n" for row in range(40_000)).encode()]


def start(agent: Agent, template: str = SHORT_TEMPLATE, **arguments: object) -> tuple[str, str]:
    """The run's id, and the hash of its accepted record."""
    started = agent.call("lads_start_program", **RHEOMETER, template_name=template, samples=SAMPLES, **arguments)
    if template == SHORT_TEMPLATE:
        wait_until_stopped(agent, RHEOMETER)
    return started["invocation"]["run_id"], started["witness_hash"]


def content(saved: Json) -> bytes:
    data = Path(saved["path"]).read_bytes()
    assert (hashlib.sha256(data).hexdigest(), len(data)) == (saved["sha256"], saved["bytes"])
    return data


def record(labgate: Labgate, sha256: str) -> Json:
    lines = [line for path in labgate.home.glob("witness/*.jsonl") for line in path.read_bytes().splitlines()]
    found: list[Json] = [each for each in map(json.loads, lines) if each["sha256_hex"] == sha256]
    return found[0]


def test_values_and_files_arrive_whole_and_are_tied_to_the_start(
    agent: Agent, server: LadsServer, labgate: Labgate
) -> None:
    run, accepted = start(agent, properties=PROPERTIES)
    result = agent.call("lads_get_result", **RHEOMETER, run_id=run)
    assert (result["status"], result["samples"], result["properties"]) == ("ended", SAMPLES, PROPERTIES)
    assert any("may have ignored" in note for note in result["notes"])
    assert result["values"]["Step 1/Viscosity"] == 412.5
    assert result["value_statuses"] == {"Step 1/Torque": "UncertainSensorNotAccurate"}
    assert json.loads(content(result["values"]["ASM"])) == {"measurements": [412.5] * 20_000}

    assert [content(file) for file in result["files"]] == CONTENTS
    paths = [Path(file["path"]) for file in result["files"]]
    assert [(path.parent.name, path.suffix) for path in paths] == [("results", ".json"), ("results", ".csv")]
    assert server.report().methods == ["StartProgram", "Open", "Read", "Read", "Close", "Open", *["Read"] * 5, "Close"]

    observed = record(labgate, result["witness_hash"])
    assert observed["labels"]["started_by_sha256"] == result["started_by_sha256"] == accepted
    saved = [*result["files"], result["snapshot"], result["values"]["ASM"]]
    assert {each["sha256"] for each in observed["artifacts"]} == {each["sha256"] for each in saved}


def test_files_that_come_after_the_end_are_waited_for(agent: Agent, server: LadsServer) -> None:
    server.records(switches=["late_files"])
    run, _ = start(agent)
    assert [content(file) for file in agent.call("lads_get_result", **RHEOMETER, run_id=run)["files"]] == CONTENTS


def test_a_stopped_unit_does_not_make_a_result_finished(agent: Agent, server: LadsServer) -> None:
    server.records(switches=["late_end"])
    run, _ = start(agent, LONG_TEMPLATE)
    assert agent.call("lads_get_result", **RHEOMETER, run_id=run)["status"] == "running"
    agent.call("lads_call_state_machine_method", **RHEOMETER, method_name="Stop")
    result = agent.call("lads_get_result", **RHEOMETER, run_id=run)
    assert (result["status"], result["unit_state"], result["files"]) == ("unfinished", "Stopped", [])
    assert "before you start another run" in result["notes"][0]


def test_a_deleted_result_is_not_replaced_by_an_older_one(agent: Agent, server: LadsServer) -> None:
    server.records(switches=["abort_deletes"])
    older, _ = start(agent)
    aborted, _ = start(agent, LONG_TEMPLATE)
    agent.call("lads_call_state_machine_method", **RHEOMETER, method_name="Abort")
    refusal = agent.refusal("lads_get_result", **RHEOMETER, run_id=aborted)
    assert "Abort" in refusal["error"]
    assert refusal["valid_run_ids"] == [older]
    result = agent.call("lads_get_result", **RHEOMETER, run_id=older)
    assert (result["status"], result["unit_state"]) == ("ended", "Aborted")
    assert "does not record whether" in result["notes"][0]


def test_a_repeated_run_id_is_never_guessed(agent: Agent, server: LadsServer) -> None:
    server.records(switches=["same_run_id"])
    accepted = {job: start(agent, supervisory_job_id=job)[1] for job in ("first", "second")}
    starts = agent.refusal("lads_get_result", **RHEOMETER, run_id="Run-0")["valid_started"]
    newer, older = map(datetime.fromisoformat, starts)
    for job, started in zip(("second", "first"), starts, strict=True):
        result = agent.call("lads_get_result", **RHEOMETER, run_id="Run-0", started=started)
        assert result["supervisory_job_id"] == job
        # Only on a very slow machine are the two far enough apart to be told by their times.
        assert result["started_by_sha256"] == (accepted[job] if (newer - older).total_seconds() > 10 else None)


def test_a_run_that_another_installation_started_is_not_tied(
    agent: Agent, server: LadsServer, labgate: Labgate
) -> None:
    start(agent)
    with replace(labgate, home=labgate.home.with_name("other")).serve() as other:
        other.call("lads_connect", alias=ALIAS, server_url=server.url)
        run, _ = start(other)
    result = agent.call("lads_get_result", **RHEOMETER, run_id=run)
    assert result["started_by_sha256"] is None
    assert result["notes"][-1].startswith("Not tied to the ledger")


def test_an_edited_result_has_another_hash(agent: Agent, server: LadsServer) -> None:
    run, accepted = start(agent, supervisory_job_id="true")
    first, again = (agent.call("lads_get_result", **RHEOMETER, run_id=run) for _ in range(2))
    server.records(job_id="edited")
    edited = agent.call("lads_get_result", **RHEOMETER, run_id=run)
    assert first["snapshot"]["sha256"] == again["snapshot"]["sha256"] != edited["snapshot"]["sha256"]
    assert json.loads(content(first["snapshot"]))["supervisory_job_id"] == "true"
    assert edited["started_by_sha256"] == accepted


def test_a_short_file_is_not_saved_and_a_false_one_is_not_called(
    agent: Agent, server: LadsServer, labgate: Labgate
) -> None:
    server.records(switches=["short_file", "false_file"])
    run, _ = start(agent)
    short, whole, false = agent.call("lads_get_result", **RHEOMETER, run_id=run)["files"]
    assert "13 bytes of a file whose Size is 14" in short["error"]
    assert content(whole) == CONTENTS[1]
    assert "FileType" in false["error"]
    assert [Path(whole["path"])] == list(labgate.home.rglob("*Flow_curve*"))
    report = server.report()
    assert report.methods.count("Open") == report.methods.count("Close") == 2
    assert not any("File 3" in call["object"] for call in report.calls)
