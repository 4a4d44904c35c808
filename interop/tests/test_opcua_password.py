"""A password goes to the server and nowhere else."""

import sys

import pytest

from support.bench import ALIAS, RHEOMETER, SHORT_TEMPLATE
from support.operator import ONE_MODE, configure
from support.plugin_memory import plugin_memory

pytestmark = [ONE_MODE, pytest.mark.skipif(sys.platform != "linux", reason="reads plugins' memory through /proc")]

# Both the right and the wrong password hold it.
TELLTALE = b"Passw0rd"
WRONG = "12/not-the-Passw0rd"


class Search:
    """Makes calls, and after each searches its result and the plugins' memory."""

    def __init__(self, labgate, agent):
        self.labgate = labgate
        self.agent = agent

    def __call__(self, succeeds, tool, **arguments):
        result = (self.agent.call if succeeds else self.agent.refusal)(tool, **arguments)
        assert TELLTALE not in str(result).encode(), tool
        assert not plugin_memory(self.labgate).count(TELLTALE), tool

    def work(self, succeeds):
        self(succeeds, "lads_start_program", **RHEOMETER, template_name=SHORT_TEMPLATE)
        if succeeds:
            assert plugin_memory(self.labgate).count(b"Measuring Head"), "the search must cover the driver"
        for tool in ["lads_list_aliases", "lads_list_witness_recent", "list_instruments"]:
            self(True, tool)


def search_files(labgate):
    """The ledger also holds every plan that a rule was shown."""
    files = [path for path in labgate.home.rglob("*") if path.is_file()]
    assert any(path.suffix == ".jsonl" for path in files), "the search must cover a ledger"
    assert [path for path in [*files, labgate.log] if TELLTALE in path.read_bytes()] == []


@pytest.mark.parametrize("right", [True, False])
def test_a_password_from_the_environment_is_found_nowhere(labgate, guarded, right):
    assert TELLTALE in guarded.password.encode()
    configure(labgate, guarded.url, user=guarded.user, password_env="SECRET")
    with labgate.serve(SECRET=guarded.password if right else WRONG, RUST_LOG="trace") as agent:
        Search(labgate, agent).work(right)
    assert guarded.report().log_ins == [{"user": guarded.user, "accepted": right}]
    search_files(labgate)


def test_a_password_in_any_argument_is_found_nowhere(labgate, guarded):
    server, user = {"alias": ALIAS, "server_url": guarded.url}, guarded.user
    with labgate.serve(RUST_LOG="trace") as agent:
        search = Search(labgate, agent)
        for password in [WRONG, guarded.password]:
            url = guarded.url.replace("//", f"//{user}:{password}@")
            for tool in ["lads_connect", "lads_register_alias"]:
                search(False, tool, alias=ALIAS, server_url=url)
                search(False, tool, alias=ALIAS, server_url=url.removeprefix("opc.tcp://"))
                search(False, tool, alias=url, server_url=guarded.url)
                search(False, tool, **server, user=user, pasword=password)
                search(False, tool, **server, user=user, password=[password])
                search(False, tool, **server, password=password)
            search(False, "lads_connect", alias=ALIAS, server_url=f"{guarded.url}/?password={password}")
            search(False, "lads_connect", **server, cert_path=password, key_path=password)
            search(False, "lads_connect", **server, user=password, password=user)
            search(False, "lads_connect_by_alias", alias=url)
            search(False, "lads_start_program", alias=url, template_name=SHORT_TEMPLATE)

            right = password == guarded.password
            search(right, "lads_connect", **server, user=user, password=password)
            search(True, "lads_register_alias", **server, user=user, password=password)
            search(False, "lads_start_program", **RHEOMETER, template_name=SHORT_TEMPLATE, password=password)
            search.work(right)
    assert guarded.report().methods == ["StartProgram"]
    search_files(labgate)
