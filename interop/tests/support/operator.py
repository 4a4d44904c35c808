"""What an operator does: edit the configuration and run commands."""

import json
import os
import subprocess

import pytest

from support.bench import ALIAS
from support.labgate import BINARY, PATIENCE_S, Json, Labgate

# For tests of what lies below MCP.
ONE_MODE = pytest.mark.parametrize("labgate", ["auto"], indirect=True)


def configure(labgate: Labgate, url: str, **keys: object) -> None:
    """Makes `ALIAS` the only instrument."""
    table = {"driver": "lads", "address": url, "timeout_s": 60} | keys
    lines = [f"[instruments.{ALIAS}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
    (labgate.home / "labgate.toml").write_text("\n".join([*lines, "# end"]))


def run(labgate: Labgate, *arguments: str, stdin: int = subprocess.DEVNULL) -> subprocess.CompletedProcess[str]:
    environment = os.environ | labgate.environment
    return subprocess.run(
        [BINARY, *arguments], env=environment, stdin=stdin, capture_output=True, text=True, timeout=PATIENCE_S
    )


def fingerprint(labgate: Labgate, server: str) -> str:
    shown: Json = json.loads(run(labgate, "trust", server, "--json").stdout)
    return str(shown["certificate"]["sha256"])


def trust(labgate: Labgate, server: str) -> None:
    done = run(labgate, "trust", server, "--fingerprint", fingerprint(labgate, server))
    assert done.returncode == 0, done.stderr
