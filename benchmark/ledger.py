"""A ledger of a million records: serving with it, verifying it, searching it, its reports, and the console's view."""

import hashlib
import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

from changes import set_voltage, supply_bench
from client import Console, Program, memory_mib, serve, time_start
from rig import Home, Row, Trial, against, growth, medians, timed

RECORDS = 1_000_000
#: Two medians of the same work differ by a few per cent.
SAME = 1.1
#: The console shows so many records at a time.
PAGE = 50
SEARCHES = {"the newest records": {"instrument": "psu"}, "a search that finds nothing": {"phase": "refused"}}


def fill(home: Home, records: int = RECORDS) -> str:
    """Repeats the records of one real change, chained. Gives the hash of the last `accepted` one."""
    with serve(home.labgate("serve")) as server:
        set_voltage(server)()
    (path,) = home.ledger_files()
    lines = path.read_text().splitlines()
    previous, accepted = json.loads(lines[-1])["sha256_hex"], ""
    # The places of the values that differ, in a line that is otherwise ready.
    forms = [re.split(r'(?<=_sha256":")\w{64}|(?<="seq":)\d+|,"sha256_hex":"\w{64}"', line) for line in lines[-2:]]
    with path.open("a") as file:
        # Whole changes alone: the next start would add a record for one that has no outcome.
        for seq in range(len(lines) + 1, records + (records - len(lines)) % 2 + 1):
            *before, after = forms[(seq - len(lines) - 1) % 2]
            is_outcome = len(before) == 4
            values = [accepted] * is_outcome + [previous, str(seq), ""]
            start = "".join(text + value for text, value in zip(before, values, strict=True))
            previous = hashlib.sha256((start + after).encode()).hexdigest()
            accepted = accepted if is_outcome else previous
            file.write(f'{start},"sha256_hex":"{previous}"{after}\n')
    return accepted


def run(program: Program) -> Trial:
    return timed(partial(subprocess.run, program.command, env=program.environment, capture_output=True, check=True))


def peak_mib(program: Program) -> float:
    peak = 0.0
    with subprocess.Popen(program.command, env=program.environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                peak = memory_mib(process.pid, "VmHWM")
            except (KeyError, OSError):
                break
            time.sleep(0.01)
    return peak


def ledger(scratch: Path) -> Iterator[Row]:
    with supply_bench(scratch) as (_, full), supply_bench(scratch) as (_, empty):
        wanted = fill(full)[:12]
        with serve(full.labgate("serve")) as long, serve(empty.labgate("serve")) as short:
            changes = medians(set_voltage(long), set_voltage(short), rounds=30, each=50)
        starts = medians(*(partial(time_start, home.labgate("serve")) for home in (full, empty)), rounds=25)
    yield against("A change with 1 M records in the ledger", changes, most=SAME)
    yield against("Start with 1 M records in the ledger", starts, most=SAME)
    files = [str(path) for path in full.ledger_files()]
    verify = full.labgate("witness", "verify")
    times = medians(run(verify), run(Program(["sha256sum", *files])), rounds=3)
    yield against("`witness verify` on 1 M records", times, most=3)
    yield growth("Its peak memory", peak_mib(verify), peak_mib(empty.labgate("witness", "verify")), "flat", 8)
    show, grep = full.labgate("witness", "show", wanted), Program(["grep", "-F", wanted, *files])
    yield against("`witness show PREFIX` on 1 M records", medians(run(show), run(grep), rounds=5), most=2)


def evidence(scratch: Path) -> Iterator[Row]:
    """The job has a change on each side of the others' records."""
    with supply_bench(scratch) as (_, full), supply_bench(scratch) as (_, tenth):
        change = json.dumps({"channel": "CH1", "voltage_v": 1, "job_id": "ours"})
        searches = []
        for home, records in ((full, RECORDS), (tenth, RECORDS // 10)):
            home.run("call", "supply_set", change)
            fill(home, records)
            since = datetime.now(UTC).isoformat()
            home.run("call", "supply_set", change)
            search = ("witness", "list", "--json", "--since", since)
            if len(json.loads(home.run(*search))["records"]) != 2:
                raise RuntimeError("the search does not find the last change alone")
            searches.append(run(home.labgate(*search)))
        yield against("A search of the last minute, 1 M records beside 100,000", medians(*searches, rounds=50), SAME)
        made = {
            kind: full.labgate("witness", kind, "--job-id", "ours", "--output", str(scratch / kind))
            for kind in ("report", "bundle")
        }
        verify, *times = medians(run(full.labgate("witness", "verify")), *map(run, made.values()), rounds=1)
        for (kind, program), taken in zip(made.items(), times, strict=True):
            yield against(f"A job's {kind} from 1 M records", [taken, verify], most=3)
            peak = peak_mib(program)
            yield Row("Its peak memory", f"{peak:.1f} MiB", "", "", "under 200 MiB", peak < 200)
        full.run("witness", "verify", "--bundle", str(scratch / "bundle"))


def view(scratch: Path) -> Iterator[Row]:
    with supply_bench(scratch) as (_, home):
        token = home.token("operator", "--operator")
        fill(home)
        home.run("service", "stop")
        with home.listening():
            for what, filters in SEARCHES.items():
                options = [f"--{key}={value}" for key, value in filters.items()]
                command = ["witness", "list", f"--limit={PAGE}", *options]
                listed = [it["sha256_hex"] for it in json.loads(home.run(*command, "--json"))["records"]]
                with closing(Console(home.url(), token)) as console:
                    page = partial(console.get, f"/ledger?{urlencode(filters)}")
                    shown = page().decode()
                    if re.findall(r'href="/ledger/(\w{64})"', shown) != listed or "newest first" not in shown:
                        raise RuntimeError("the console and the command find different records")
                    times = medians(timed(page), run(home.labgate(*command)), rounds=9)
                yield against(f"The console's ledger view on 1 M records, {what}", times, most=2)
