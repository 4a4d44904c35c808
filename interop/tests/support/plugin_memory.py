"""Reads the memory of the plugins in the service that this test started. Linux only."""

import json
import subprocess
from itertools import pairwise
from pathlib import Path

from support.labgate import BINARY, Labgate

GIB = 1 << 30


def plugin_memory(labgate: Labgate) -> bytes:
    """wasmtime puts each linear memory at the start of 4 GiB of address space that is otherwise inaccessible."""
    status = subprocess.run([BINARY, "status", "--json"], env=labgate.environment, check=True, stdout=subprocess.PIPE)
    process = Path("/proc", str(json.loads(status.stdout)["pid"]))
    regions = []
    for line in (process / "maps").read_text().splitlines():
        span, access = line.split()[:2]
        start, end = (int(address, 16) for address in span.split("-"))
        regions.append((start, end, access))

    found, first = b"", None
    with (process / "mem").open("rb", buffering=0) as memory:
        for (start, end, access), (next_start, next_end, next_access) in pairwise(regions):
            if not access.startswith("rw") or end != next_start:
                first = None
                continue
            first = first or start
            if next_access.startswith("---") and next_end - next_start > 3 * GIB:
                memory.seek(first)
                found += memory.read(end - first)
    return found
