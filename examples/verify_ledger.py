"""Verify a labgate ledger without labgate: python verify_ledger.py DIR

Needs `pip install rfc8785`. Exits with 1 at the first damaged line. The format is in docs/ledger.md.
"""

import hashlib
import json
import sys
from pathlib import Path
from typing import Any

import rfc8785

LABGATE_KEYS = {"format", "ledger_id", "seq", "prev_sha256", "accepted_sha256", "simulated"}


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    require(len(dict(pairs)) == len(pairs), "a key appears twice")
    return dict(pairs)


def read_record(line: bytes) -> dict[str, Any]:
    """The record on a line, checked against its own hash."""
    record: dict[str, Any] = json.loads(line.decode(), object_pairs_hook=unique_keys)
    require(isinstance(record, dict), "not a JSON object")
    content = {key: value for key, value in record.items() if key != "sha256_hex"}
    if record.keys() & LABGATE_KEYS:
        require(rfc8785.dumps(record) == line, "not canonical JSON")
        forms = [rfc8785.dumps(content)]
    else:
        forms = [
            json.dumps(content, sort_keys=True, separators=(",", ":"), ensure_ascii=escape).encode()
            for escape in (True, False)
        ]
    hashes = [hashlib.sha256(form).hexdigest() for form in forms]
    require(record.get("sha256_hex") in hashes, "the record does not match its hash")
    return record


def verify(folder: Path) -> str:
    seq, head, ledger_id, unchained = 0, "0" * 64, None, 0
    for path in sorted(folder.glob("[0-9][0-9][0-9][0-9]-[0-9][0-9].jsonl")):
        with path.open("rb") as file:
            for number, raw in enumerate(file, start=1):
                if not (line := raw.removesuffix(b"\n").removesuffix(b"\r")):
                    continue
                try:
                    record = read_record(line)
                    if not record.keys() & LABGATE_KEYS:
                        unchained += 1
                        continue
                    ledger_id = ledger_id or record["ledger_id"]
                    require(record["format"] == 1, "unknown format")
                    require(record["ledger_id"] == ledger_id, "a record of another ledger")
                    require(record["seq"] == seq + 1, f"seq should be {seq + 1}")
                    require(record["prev_sha256"] == head, "prev_sha256 is not the previous record's hash")
                except (ValueError, KeyError, RecursionError) as error:
                    sys.exit(f"Damaged: {path}, line {number}: {error!r}")
                seq, head = seq + 1, record["sha256_hex"]
    return f"Verified: {seq} chained and {unchained} unchained records, head {head}"


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_dir():
        print("usage: python verify_ledger.py DIR, where DIR is the ledger's folder", file=sys.stderr)
        sys.exit(2)
    print(verify(Path(sys.argv[1])))
