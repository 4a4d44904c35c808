"""A rule that is not bundled, built with cargo-component against wit/."""

import shutil
import subprocess

import pytest

from support.labgate import REPOSITORY
from support.sim import start_sim

EXAMPLE = REPOSITORY / "examples" / "plugins" / "rule-rust"


@pytest.fixture(scope="module")
def component():
    subprocess.run([REPOSITORY / ".ci" / "cargo-component", "build", "--release"], cwd=EXAMPLE, check=True)
    return EXAMPLE / "target" / "wasm32-wasip1" / "release" / "current_cap.wasm"


def test_a_rule_copied_into_the_plugin_folder_refuses_a_command(labgate, component):
    with start_sim("plz405w") as load:
        (labgate.home / "labgate.toml").write_text(load.table("load", "kikusui-plz5w"))
        with labgate.serve() as agent:
            agent.call("load_set", current_a=4)

        (labgate.home / "plugins").mkdir()
        shutil.copy(component, labgate.home / "plugins")
        with labgate.serve() as agent:
            assert agent.refusal("load_set", current_a=5)["verdicts"][0]["rule_id"] == "current-cap"
            agent.call("load_set", current_a=3)
        assert load.changes() == [":CURRent 4", ":CURRent 3"]
