"""Drives the labgate binary through the official MCP SDK."""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.types import CallToolResult, TextContent

Json = dict[str, Any]
Mode = Literal["auto", "legacy"]

REPOSITORY = Path(__file__).parents[3]
BINARY = Path(os.environ.get("LABGATE_BIN", REPOSITORY / "target" / "debug" / "labgate")).absolute()
REVISIONS: dict[Mode, str] = {"auto": "2026-07-28", "legacy": "2025-11-25"}
PATIENCE_S = 180


def fill_cache(environment: Mapping[str, str]) -> None:
    """Compiles the bundled plugins."""
    for component in (REPOSITORY / "host" / "bundled").glob("*.wasm"):
        subprocess.run([BINARY, "plugin", "inspect", component], env=environment, check=True, stdout=subprocess.DEVNULL)


@dataclass(frozen=True)
class Agent:
    """One MCP session, as blocking calls."""

    client: Client
    portal: BlockingPortal

    def tool_names(self) -> set[str]:
        return {tool.name for tool in self.portal.call(self.client.list_tools).tools}

    def call(self, tool: str, /, **arguments: Any) -> Json:
        """The result of a call that must succeed."""
        result, body = self._call(tool, arguments)
        assert not result.is_error, body
        assert result.structured_content == body
        return body

    def refusal(self, tool: str, /, **arguments: Any) -> Json:
        """The error of a call that must fail."""
        result, body = self._call(tool, arguments)
        assert result.is_error, body
        assert body["error"]
        return body

    def _call(self, tool: str, arguments: Json) -> tuple[CallToolResult, Json]:
        result = self.portal.call(self.client.call_tool, tool, arguments)
        (text,) = (part.text for part in result.content if isinstance(part, TextContent))
        return result, json.loads(text)


@dataclass(frozen=True)
class Labgate:
    """One installation: a home of its own, and a log that holds the stderr of all its processes."""

    home: Path
    log: Path
    cache: Path
    mode: Mode

    @property
    def environment(self) -> dict[str, str]:
        return {"LABGATE_HOME": str(self.home), "LABGATE_CACHE_DIR": str(self.cache)}

    @contextmanager
    def serve(self, *options: str, person: Any = None, **environment: str) -> Iterator[Agent]:
        server = StdioServerParameters(
            command=str(BINARY), args=["serve", *options], env=self.environment | environment
        )
        with self.log.open("a") as log, start_blocking_portal() as portal:
            client = Client(
                stdio_client(server, log), mode=self.mode, read_timeout_seconds=PATIENCE_S, elicitation_callback=person
            )
            session = portal.wrap_async_context_manager(client)
            session.__enter__()
            try:
                # In auto mode the SDK falls back silently, which would test the older revision twice.
                assert client.protocol_version == REVISIONS[self.mode]
                yield Agent(client, portal)
            finally:
                # Passed into the SDK's task groups, a failed assertion would come out as nested exception groups.
                session.__exit__(None, None, None)
