"""Getting to know a LADS unit on a server that is built on node-opcua."""

import asyncio
import logging
import time
from collections.abc import Iterator
from pathlib import Path

from asyncua import ua
from asyncua.client.client import Client
from asyncua.common.node import Node

from client import serve
from rig import Home, Row, against, medians, timed
from support.lads_server import start_lads_server

DEVICE, UNIT = "Rheometer", "Measuring Head"


async def child(node: Node, name: str) -> Node:
    for candidate in await node.get_children():
        if (await candidate.read_browse_name()).Name == name:
            return candidate
    raise LookupError(name)


async def walk(node: Node, seen: set[Node]) -> None:
    """One browse for each node, which brings the names of its children, and one read for each variable."""
    for reference in await node.get_children_descriptions():
        found = Node(node.session, reference.NodeId)
        if found not in seen:
            seen.add(found)
            if reference.NodeClass == ua.NodeClass.Variable:
                await found.read_data_value(raise_on_bad_status=False)
            await walk(found, seen)


async def time_walk(url: str) -> float:
    started = time.perf_counter()
    async with Client(url) as client:
        node = client.nodes.objects
        for name in ["DeviceSet", DEVICE, "FunctionalUnitSet", UNIT]:
            node = await child(node, name)
        await walk(node, set())
        return time.perf_counter() - started


def lads(scratch: Path) -> Iterator[Row]:
    logging.getLogger("asyncua").setLevel(logging.ERROR)
    with start_lads_server() as device:
        home = Home(scratch, f'[instruments.lab]\ndriver = "lads"\naddress = "{device.url}"\nsecurity = "none"\n')

        def describe() -> float:
            with serve(home.labgate("serve")) as server:
                time.sleep(0.5)
                return timed(lambda: server.call("lads_describe_unit", {"alias": "lab", "device": DEVICE}))()

        times = medians(describe, lambda: asyncio.run(time_walk(device.url)), rounds=15)
    yield against("Connect to a LADS server and describe a unit", times, most=1 / 10)
