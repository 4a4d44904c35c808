"""What the job engine adds to calls, and whether a procedure can log a million rows."""

import csv
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from changes import supply_bench
from client import Json, Server, memory_mib, serve
from rig import Home, Row, against, growth, medians, timed
from support.sim import start_sim

CALLS = 200
ROWS = 1_000_000
EVERY_S = 0.001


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


def beats(path: str) -> list[float]:
    with open(path, newline="") as file:
        return [float(row["time_s (s)"]) for row in csv.DictReader(file) if not row["event"]]


def million(scratch: Path) -> Iterator[Row]:
    with start_sim("plz405w") as load:
        home = Home(scratch, load.table("load", "kikusui-plz5w"))
        signal = {"name": "v", "instrument": "load", "channel": "CH1", "quantity": "measured-voltage"}
        document = {
            "signals": [signal],
            "derived": [{"name": "area", "formula": "integral(v)"}],
            "every_s": EVERY_S,
            "steps": [{"wait_s": 9000}],
            "wait_s": 0,
        }
        with serve(home.labgate("serve")) as server:
            assert server.service
            handle = server.call("procedure", document)["handle"]
            marks = []
            for rows in (ROWS // 20, ROWS):
                while ask(server, handle)[0]["rows"] < rows:
                    time.sleep(5)
                asked = statistics.median(ask(server, handle)[1] for _ in range(21))
                marks.append((memory_mib(server.service, "RssAnon"), asked))
            result = server.call("procedure_cancel", {"handle": handle})
    (early_mib, early_s), (late_mib, late_s) = marks
    yield growth("Heap at a million rows, beside 50,000", late_mib, early_mib, "no growth", 1)
    yield against("`procedure_status` with its plot, at those two", [late_s, early_s], 1.5)
    times = beats(result["csv"]["path"])
    missed = result.get("beats_missed", 0)
    due = (len(times) + missed - 1) * EVERY_S
    drift = times[-1] - due
    work = f"The last reading, beside its beat; {missed / (len(times) + missed):.0%} of the 1 ms beats were missed"
    yield Row(work, f"{times[-1]:.4f} s", f"{due:.4f} s", f"{drift * 1e3:+.1f} ms", "no drift", abs(drift) < EVERY_S)
