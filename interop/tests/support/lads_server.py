"""Runs the node-opcua test server and asks it what it received."""

import json
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.labgate import PATIENCE_S

MAIN = Path(__file__).parents[2] / "lads-server" / "main.js"


@dataclass(frozen=True)
class Report:
    """Everything that reached the server since its last reset."""

    calls: list[dict[str, str]]
    writes: list[dict[str, Any]]
    runs: list[dict[str, Any]]
    crashes: list[str]
    log_ins: list[dict[str, Any]]

    @property
    def methods(self) -> list[str]:
        return [call["method"] for call in self.calls]

    @property
    def changes(self) -> list[dict[str, Any]]:
        return self.calls + self.writes


class LadsServer:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        ready = self._reply()
        self.url: str = ready["url"]
        self.port = int(self.url.rsplit(":", 1)[1])
        self.lads_namespace: int = ready["lads_namespace"]
        self.user: str = ready["user"]
        self.password: str = ready["password"]

    def report(self) -> Report:
        return Report(**self._ask("report"))

    def link(self) -> dict[str, Any]:
        """The sessions since the last reset, and the size and kind of their requests and replies."""
        return self._ask("link")

    def reset(self) -> None:
        """Ends runs, deletes results, restores states and values, and empties the report."""
        self._ask("reset")

    def records(self, **request: Any) -> None:
        """Sets switches for results, fills a history or sends events; see lads-server/records.js."""
        self._ask("records", **request)

    def _ask(self, command: str, **arguments: Any) -> dict[str, Any]:
        print(json.dumps({"command": command, **arguments}), file=self._process.stdin, flush=True)
        reply = self._reply()
        assert "error" not in reply, reply
        return reply

    def _reply(self) -> dict[str, Any]:
        assert self._process.stdout
        with ThreadPoolExecutor(1) as reader:
            try:
                line = reader.submit(self._process.stdout.readline).result(PATIENCE_S)
            except TimeoutError:
                self._process.kill()
                raise
        assert line, f"the LADS test server ended; has `npm ci` been run in {MAIN.parent}?"
        reply: dict[str, Any] = json.loads(line)
        return reply


@contextmanager
def start_lads_server(*switches: str) -> Iterator[LadsServer]:
    command = ["node", str(MAIN), *switches]
    # Leaving the block closes the server's stdin, which ends it.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        yield LadsServer(process)
