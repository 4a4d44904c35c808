"""The ledger of a LADS session, through the tools and through a verifier that shares no code with labgate."""

import json
import subprocess
import sys

from support.bench import ALIAS, LONG_TEMPLATE, PROPERTIES, RHEOMETER, SAMPLES
from support.labgate import PATIENCE_S, REPOSITORY, Agent, Json, Labgate
from support.lads_server import LadsServer
from support.operator import run


def start_program(agent: Agent) -> Json:
    return agent.call(
        "lads_start_program", **RHEOMETER, template_name=LONG_TEMPLATE, properties=PROPERTIES, samples=SAMPLES
    )


def call_undeclared_method(agent: Agent) -> Json:
    return agent.refusal("lads_call_state_machine_method", **RHEOMETER, method_name="ArbitraryExec")


def witness(labgate: Labgate, *arguments: str) -> str:
    done = run(labgate, "witness", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def verify(labgate: Labgate, *options: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, str(REPOSITORY / "examples" / "verify_ledger.py"), str(labgate.home / "witness")]
    return subprocess.run([*command, *options], capture_output=True, text=True, timeout=PATIENCE_S, check=False)


def test_a_hash_prefix_finds_the_intent_and_its_outcome(agent: Agent, server: LadsServer) -> None:
    digest = start_program(agent)["witness_hash"]
    shown = agent.call("lads_show_witness", sha256_prefix=digest[:12])
    expected = {
        "sha256_hex": digest,
        "phase": "accepted",
        "node_alias": ALIAS,
        "server_url": server.url,
        "device_browse_name": "Rheometer",
        "unit_browse_name": "Measuring Head",
        "template_name": LONG_TEMPLATE,
        "sample_context": SAMPLES,
    }
    assert {key: shown["record"].get(key) for key in expected} == expected
    assert (shown["outcome"]["phase"], shown["outcome"]["accepted_sha256"]) == ("completed", digest)


def test_recent_records_come_newest_first_and_include_refusals(agent: Agent) -> None:
    started = start_program(agent)
    refusal = call_undeclared_method(agent)
    records = agent.call("lads_list_witness_recent", limit=3)["records"]
    assert [record["phase"] for record in records] == ["refused", "completed", "accepted"]
    assert (records[0]["sha256_hex"], records[2]["sha256_hex"]) == (refusal["witness_hash"], started["witness_hash"])


def test_a_prefix_under_four_characters_is_refused(agent: Agent) -> None:
    agent.refusal("lads_show_witness", sha256_prefix=start_program(agent)["witness_hash"][:3])


def test_the_python_verifier_accepts_the_ledger_until_a_byte_changes(agent: Agent, labgate: Labgate) -> None:
    start_program(agent)
    call_undeclared_method(agent)
    agent.call("lads_call_state_machine_method", **RHEOMETER, method_name="Stop")
    intact = verify(labgate)
    assert intact.returncode == 0, intact.stdout + intact.stderr

    ledger = next(path for path in (labgate.home / "witness").glob("*.jsonl") if b"rack-1" in path.read_bytes())
    ledger.write_bytes(ledger.read_bytes().replace(b"rack-1", b"rack-9", 1))
    altered = verify(labgate)
    assert altered.returncode != 0
    assert "Traceback" not in altered.stderr


def test_the_python_verifier_follows_acknowledgements_and_checkpoints(agent: Agent, labgate: Labgate) -> None:
    start_program(agent)
    call_undeclared_method(agent)
    ledger = next(path for path in (labgate.home / "witness").glob("*.jsonl") if b"rack-1" in path.read_bytes())
    ledger.write_bytes(ledger.read_bytes().replace(b"rack-1", b"rack-9", 1))
    witness(labgate, "acknowledge", "--reason", "a bad sector")
    call_undeclared_method(agent)
    checkpoint, file = json.loads(witness(labgate, "checkpoint")), labgate.home / "checkpoint.json"
    options = ("--checkpoint", str(file), "--key", checkpoint["public_key"])

    file.write_text(json.dumps(checkpoint | {"seq": 1}))
    assert "InvalidSignature" in verify(labgate, *options).stderr
    file.write_text(json.dumps(checkpoint))
    passed = verify(labgate, *options)
    assert passed.returncode == 0, passed.stderr
    assert "Acknowledged" in passed.stdout

    newest = max(ledger.parent.glob("*.jsonl"))
    newest.write_bytes(b"".join(newest.read_bytes().splitlines(keepends=True)[:-1]))
    assert verify(labgate).returncode == 0
    assert "cut off" in verify(labgate, *options).stderr
    ledger.write_bytes(ledger.read_bytes().replace(b"rack-9", b"rack-8", 1))
    assert "Damaged" in verify(labgate).stderr
