"""How soon a breach trips, what watching costs, and whether it can go on for an hour."""

import json
import os
import random
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from client import Json, Server, memory_mib, serve
from rig import Home, Row, duration, growth
from support.sim import Sim, start_sim

INSTRUMENTS = 16
#: With each load's `output`, these make 64 signals.
BOUNDS = {"measured-current": 2, "measured-voltage": 20, "measured-power": 100}
PERIOD_S = 0.1
TRIPS = 300
IN_FLIGHT = 200
IDLE_S = 30
HOUR_S = 3600


@contextmanager
def live_loads(scratch: Path, count: int, period_s: float) -> Iterator[tuple[Home, dict[str, Sim]]]:
    """Each draws 1 A, and no client is attached."""
    with ExitStack() as stack:
        loads = {f"load{n}": stack.enter_context(start_sim("plz405w")) for n in range(count)}
        configuration = f"[supervision]\nevery = {period_s}\n"
        for alias, load in loads.items():
            configuration += load.table(alias, "kikusui-plz5w")
            for quantity, most in BOUNDS.items():
                place = f'instrument = "{alias}"\nchannel = "CH1"\nquantity = "{quantity}"\n'
                configuration += f"[[rules.limits.bounds]]\n{place}max = {most}\n"
        home = Home(scratch, configuration)
        stack.callback(home.run, "service", "stop")
        for alias, load in loads.items():
            switch_on(home, alias, load)
        time.sleep(1)
        if len(json.loads(home.run("status", "--json"))["signals"]) != count * (len(BOUNDS) + 1):
            raise RuntimeError("not every signal is being watched")
        yield home, loads


def switch_on(home: Home, alias: str, load: Sim) -> None:
    load.control("panel", text="CURR 1")
    home.run("call", "load_set_input", json.dumps({"instrument": alias, "on": True}))


def service_of(home: Home) -> int:
    return int(json.loads(home.run("status", "--json"))["pid"])


def cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def flood(agent: Server, alias: str, enough: threading.Event) -> None:
    """Reads, and changes that leave the breach alone."""
    while not enough.is_set():
        for number in range(IN_FLIGHT // 2):
            change = {"instrument": alias, "uvp_v": 0, "job_id": str(number)}
            agent.send("tools/call", {"name": "load_set", "arguments": change})
            agent.send("tools/call", {"name": "load_get_state", "arguments": {"instrument": alias}})
        agent.skip_to_last()


def time_trip(home: Home, alias: str, load: Sim) -> float:
    """By the simulator's clock, from the breach to the switch-off."""
    time.sleep(0.3 + random.random() * PERIOD_S)
    load.control("trace", aliases=["load"])
    load.control("panel", text="CURR 2.5")
    events: list[Json] = []
    while not any(event["before"]["load"]["input"] and not event["after"]["load"]["input"] for event in events):
        time.sleep(0.2)
        events += load.control("trace", aliases=["load"])["events"]
    breach = next(event["time"] for event in events if event["source"] == "panel")
    off = next(event["time"] for event in events if not event["after"]["load"]["input"])
    if off < breach:
        raise RuntimeError("it has tripped with no cause")
    home.run("reset")
    switch_on(home, alias, load)
    return float(off - breach)


def watch(scratch: Path) -> Iterator[Row]:
    random.seed(0)
    with live_loads(scratch, INSTRUMENTS, PERIOD_S) as (home, loads):
        service = service_of(home)
        before = cpu_s(service)
        time.sleep(IDLE_S)
        share = (cpu_s(service) - before) / IDLE_S
        yield Row("Watching 64 signals of 16 instruments", f"{share:.1%} of a core", "", "", "under 5%", share < 0.05)

        enough = threading.Event()
        with serve(home.labgate("serve")) as agent:
            flooding = threading.Thread(target=flood, args=(agent, "load0", enough))
            flooding.start()
            try:
                times = [time_trip(home, "load0", loads["load0"]) for _ in range(TRIPS)]
            finally:
                enough.set()
                flooding.join()
    slow = statistics.quantiles(times, n=100, method="inclusive")[98]
    figures = duration(slow), duration(PERIOD_S), f"{(slow - PERIOD_S) * 1e3:+.1f} ms"
    yield Row("From a breach to the switch-off, 99th percentile", *figures, "+20 ms", slow <= PERIOD_S + 0.020)


def hour(scratch: Path) -> Iterator[Row]:
    with live_loads(scratch, 1, 0.01) as (home, loads):
        service = service_of(home)
        ledger = [file.read_bytes() for file in home.ledger_files()]
        # By then it keeps as many readings as it ever will.
        time.sleep(120)
        warm = memory_mib(service, "RssAnon")
        time.sleep(HOUR_S - 120)
        if not loads["load0"].control("report")["state"]["input"]:
            raise RuntimeError(f"it has tripped: {home.run('status').decode()}")
        yield growth(
            "Heap after an hour at 10 ms, beside two minutes", memory_mib(service, "RssAnon"), warm, "no growth", 1
        )
        added = sum(len(file.read_bytes()) for file in home.ledger_files()) - sum(map(len, ledger))
        yield Row("What that hour adds to the ledger", f"{added} bytes", "", "", "nothing", added == 0)
