"""What the job engine adds to calls, and whether a procedure can log a million rows."""

import csv
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from changes import supply_bench
from client import Json, Server, memory_mib, serve
from rig import Home, Row, against, growth, medians, timed
from support.sim import start_sim

CALLS = 200
ROWS = 1_000_000
BEAT_S = 0.02
DRIFT_S = 60


def engine(scratch: Path) -> Iterator[Row]:
    levels = [3 + number / 1000 for number in range(CALLS // 2)]
    steps = [
        {"tool": "supply_set", "arguments": {"channel": "CH1", "voltage_v": "$volts"}},
        {"tool": "witness_note", "arguments": {"text": "next"}},
    ]
    with supply_bench(scratch) as (_, home), serve(home.labgate("serve")) as server:

        def one_by_one(volts: list[float]) -> None:
            for level in volts:
                server.call("supply_set", {"channel": "CH1", "voltage_v": level})
                server.call("witness_note", {"text": "next"})

        def compare(work: str, rows: list[float], repeat: int) -> Row:
            document = {"for_each": [{"volts": it} for it in rows], "repeat": repeat, "steps": steps, "wait_s": 3600}
            whole = timed(lambda: server.call("procedure", document))
            return against(work, medians(whole, timed(lambda: one_by_one(rows * repeat)), rounds=7), 1.1)

        yield compare(f"A procedure of {CALLS} different calls", levels, 1)
        yield compare(f"One of {5 * CALLS} calls, in 250 cycles", levels[:2], 250)


def ask(server: Server, handle: str) -> tuple[Json, float]:
    """With its plot."""
    started = time.perf_counter()
    status = server.call("procedure_status", {"handle": handle, "wait_s": 0})
    return status, time.perf_counter() - started


@contextmanager
def logging(scratch: Path, every_s: float) -> Iterator[tuple[Server, str]]:
    """A procedure that goes on until it is cancelled, and its handle."""
    signal = {"name": "v", "instrument": "load", "channel": "CH1", "quantity": "measured-voltage"}
    derived = {"name": "area", "formula": "integral(v)"}
    document = {"signals": [signal], "derived": [derived], "every_s": every_s, "steps": [{"wait_s": 9000}], "wait_s": 0}
    with start_sim("plz405w") as load:
        home = Home(scratch, load.table("load", "kikusui-plz5w"))
        with serve(home.labgate("serve")) as server:
            handle = server.call("procedure", document)["handle"]
            try:
                yield server, handle
            finally:
                server.call("procedure_cancel", {"handle": handle})


def drift(scratch: Path) -> Iterator[Row]:
    with logging(scratch, BEAT_S) as (server, handle):
        time.sleep(DRIFT_S)
        path = ask(server, handle)[0]["csv"]["path"]
    with open(path, newline="") as file:
        times = [datetime.fromisoformat(row["time_utc"]) for row in csv.DictReader(file) if not row["event"]]
    late = [((read - times[0]).total_seconds() + BEAT_S / 2) % BEAT_S - BEAT_S / 2 for read in times]
    first, last = statistics.mean(late[:200]), statistics.mean(late[-200:])
    figures = f"{last * 1e3:.2f} ms", f"{first * 1e3:.2f} ms", f"{(last - first) * 1e3:+.2f} ms"
    yield Row("A row's time after its beat, at the end and the start", *figures, "no drift", abs(last - first) < 0.001)


def million(scratch: Path) -> Iterator[Row]:
    marks = []
    with logging(scratch, 0.001) as (server, handle):
        assert server.service
        for rows in (ROWS // 20, ROWS):
            while ask(server, handle)[0]["rows"] < rows:
                time.sleep(5)
            asked = statistics.median(ask(server, handle)[1] for _ in range(21))
            marks.append((memory_mib(server.service, "RssAnon"), asked))
    (early_mib, early_s), (late_mib, late_s) = marks
    yield growth("Heap at a million rows, beside 50,000", late_mib, early_mib, "no growth", 1)
    yield against("`procedure_status` with its plot, at those two", [late_s, early_s], 1.5)
