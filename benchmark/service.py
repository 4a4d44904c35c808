"""What it costs to go through the service, and how soon a stop gets through a flood."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from client import Json, Server, serve
from rig import Home, Row, against, connect, duration, medians, timed
from support.sim import Sim, start_sim

CLIENTS = 16
IN_FLIGHT = 1_000
INSTRUMENTS = 4
EXCHANGE_S = 0.005
ROUNDS = 5


def command(scratch: Path) -> Iterator[Row]:
    with start_sim("plz405w") as load, start_sim("plz405w") as other:
        home = Home(scratch, load.table("load", "kikusui-plz5w"))

        def bare() -> None:
            home.run("--version")
            with connect(other) as socket:
                socket.exchange("*IDN?")

        with serve(home.labgate("serve")):
            times = medians(timed(partial(home.run, "call", "idn")), timed(bare), rounds=30, each=10)
    yield against("`labgate call idn`, with the service running", times, most=2)


def flood(client: Server, aliases: list[str]) -> None:
    """Changes, reads and notes. The last call is answered at once, so by then the service has all of them."""
    for number in range(IN_FLIGHT):
        alias = aliases[number % len(aliases)]
        calls: list[tuple[str, Json]] = [
            ("load_set", {"instrument": alias, "current_a": number / 10_000}),
            ("load_get_state", {"instrument": alias}),
            ("witness_note", {"text": f"note {number}"}),
        ]
        tool, arguments = calls[number % len(calls)]
        client.send("tools/call", {"name": tool, "arguments": arguments})
    client.send("tools/call", {"name": "list_instruments", "arguments": {}})
    client.skip_to_last()


def switched_off(load: Sim, since: float) -> float:
    report = load.control("report")
    changes = zip(report["change_times"], report["changes"], strict=True)
    return float(next(at for at, text in changes if at > since and text.endswith("OFF")))


def stop_in_flood(home: Home, loads: dict[str, Sim], stop: Callable[[Server], object]) -> float:
    """The seconds until the last instrument has its switch-off."""
    with ExitStack() as stack:
        clients = [stack.enter_context(serve(home.labgate("serve"))) for _ in range(CLIENTS)]
        for alias in loads:
            clients[0].call("load_set", {"instrument": alias, "current_a": 0})
        for client in clients:
            flood(client, list(loads))
        asked = time.time()
        stop(clients[0])
        time.sleep(0.5)
        slowest = max(switched_off(load, asked) for load in loads.values()) - asked
        for client in clients:
            subprocess.run(["kill", "-KILL", str(client.pid)], check=True)
    home.run("service", "stop")
    home.run("reset")
    return slowest


def stop(scratch: Path) -> Iterator[Row]:
    slow = f'{{"kind": "delay", "ms": {EXCHANGE_S * 1000:.0f}, "lasting": true}}'
    with ExitStack() as stack:
        loads = {f"load{n}": stack.enter_context(start_sim("plz405w", "--fault", slow)) for n in range(INSTRUMENTS)}
        home = Home(scratch, "".join(load.table(alias, "kikusui-plz5w") for alias, load in loads.items()))
        ways: dict[str, Callable[[Server], object]] = {
            "`emergency_stop`": lambda client: client.send("tools/call", {"name": "emergency_stop", "arguments": {}}),
            "`labgate stop`": lambda _: home.run("stop"),
        }
        for name, way in ways.items():
            worst = max(stop_in_flood(home, loads, way) for _ in range(ROUNDS))
            more = worst - EXCHANGE_S
            figures = duration(worst), duration(EXCHANGE_S), f"{more * 1e3:+.1f} ms"
            yield Row(f"{name} under a flood, to the last switch-off", *figures, "+20 ms", more <= 0.020)
