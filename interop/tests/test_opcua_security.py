"""Security modes, trust in servers, and certificates."""

import hashlib
import os
import pty
import shutil
import ssl
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.bench import ALIAS, RHEOMETER, SHORT_TEMPLATE
from support.operator import ONE_MODE, configure, fingerprint, run, trust
from support.tcp_relay import tcp_relay

pytestmark = ONE_MODE

STRONGEST = "Aes256_Sha256_RsaPss"
CERTIFICATE, KEY = "client/certificate.der", "client/key.pem"


def sessions(server, key):
    return [session[key] for session in server.link()["sessions"]]


def refusal(labgate):
    with labgate.serve() as agent:
        return agent.refusal("lads_get_state", **RHEOMETER)["error"]


def test_the_mode_and_policy_that_were_asked_for_are_used(labgate, server):
    cases = [
        ({}, "SignAndEncrypt", STRONGEST),
        ({"security": "sign", "security_policy": "Basic256Sha256"}, "Sign", "Basic256Sha256"),
        ({"security_policy": "Aes128_Sha256_RsaOaep"}, "SignAndEncrypt", "Aes128_Sha256_RsaOaep"),
        ({"security": "none"}, "None", "None"),
    ]
    with tcp_relay(server.port) as relay:
        trust(labgate, relay.url)
        for keys, mode, policy in cases:
            server.reset()
            relay.sent.clear()
            configure(labgate, relay.url, user=server.user, password_env="SECRET", **keys)
            with labgate.serve(SECRET=server.password) as agent:
                agent.call("lads_start_program", **RHEOMETER, template_name=SHORT_TEMPLATE)
            assert server.link()["sessions"] == [{"mode": mode, "policy": policy, "token": "UserNameIdentityToken"}]
            assert server.report().methods == ["StartProgram"]
            assert (SHORT_TEMPLATE.encode() in relay.sent) == (mode != "SignAndEncrypt")
            assert server.password.encode() not in relay.sent


def test_nothing_is_trusted_without_the_fingerprint_or_a_yes(labgate, server):
    configure(labgate, server.url, security="sign")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\n")
    assert run(labgate, "trust", ALIAS, stdin=terminal).returncode == 1
    assert "--fingerprint" in run(labgate, "trust", ALIAS).stderr
    assert run(labgate, "trust", ALIAS, "--fingerprint", "0" * 64).returncode == 1
    assert f"labgate trust {server.url}" in refusal(labgate)
    assert sessions(server, "mode") == []

    os.write(keyboard, b"yes\n")
    shown = run(labgate, "trust", ALIAS, stdin=terminal).stdout
    os.close(keyboard)
    os.close(terminal)
    (stored,) = (labgate.home / "pki" / "trusted").iterdir()
    assert hashlib.sha256(stored.read_bytes()).hexdigest() in shown
    with labgate.serve() as agent:
        agent.call("lads_get_state", **RHEOMETER)
        assert not any("trust" in name for name in agent.tool_names())
    assert sessions(server, "mode") == ["Sign"]


def test_trusting_a_server_ends_an_open_session_without_security(labgate, server, agent):
    trust(labgate, server.url.replace("127.0.0.1", "localhost"))
    agent.call("lads_get_state", **RHEOMETER)
    assert sessions(server, "mode") == ["None", "SignAndEncrypt"]


def test_another_server_at_a_trusted_address_is_refused(labgate, server, guarded):
    with tcp_relay(guarded.port) as relay:
        configure(labgate, relay.url)
        trust(labgate, ALIAS)
        assert "does not offer security `sign-and-encrypt`" in refusal(labgate)

        # Trust at one address says nothing about another.
        trust(labgate, server.url)
        relay.target = server.port
        error = refusal(labgate)
        assert "has changed" in error
        assert f"labgate trust {relay.url}" in error
        assert sessions(server, "mode") == sessions(guarded, "mode") == []

        trust(labgate, ALIAS)
        with labgate.serve() as agent:
            agent.call("lads_get_state", **RHEOMETER)
    assert sessions(server, "mode") == ["SignAndEncrypt"]


def test_a_pin_needs_no_trust_and_outranks_it(labgate, server):
    right = fingerprint(labgate, server.url)
    configure(labgate, server.url, server_certificate_sha256=bytes.fromhex(right).hex(":").upper())
    with labgate.serve() as agent:
        agent.call("lads_get_state", **RHEOMETER)
    trust(labgate, ALIAS)
    configure(labgate, server.url, server_certificate_sha256="0" * 64)
    assert "correct `server_certificate_sha256`" in refusal(labgate)
    assert run(labgate, "trust", ALIAS, "--fingerprint", right).returncode == 1
    assert sessions(server, "mode") == ["SignAndEncrypt"]


def test_processes_that_start_at_once_share_one_private_key(labgate, server):
    command = ["trust", server.url, "--fingerprint", fingerprint(labgate, server.url)]
    pki = labgate.home / "pki"
    assert not (pki / "client").exists()
    with ThreadPoolExecutor(2) as pool:
        assert [done.stderr for done in pool.map(lambda _: run(labgate, *command), range(2))] == ["", ""]
    assert list(pki.rglob("*.pem")) == [pki / KEY]
    assert stat.S_IMODE((pki / KEY).stat().st_mode) == 0o600
    configure(labgate, server.url)
    with labgate.serve() as agent:
        agent.call("lads_get_state", **RHEOMETER)
    assert sessions(server, "mode") == ["SignAndEncrypt"]


def test_a_user_certificate_logs_in_and_an_agents_must_lie_in_pki(labgate, server, tmp_path):
    trust(labgate, server.url)
    pki, outside = labgate.home / "pki", tmp_path / "user.pem"
    outside.write_text(ssl.DER_cert_to_PEM_cert((pki / CERTIFICATE).read_bytes()))
    shutil.copy(pki / KEY, tmp_path / "key.pem")
    (pki / "link.pem").symlink_to(outside)
    (pki / "folder").symlink_to(tmp_path)
    connect = {"alias": ALIAS, "server_url": server.url, "wait_timeout_s": 60}
    with labgate.serve() as agent:
        for path in [str(outside), "../../user.pem", "link.pem", "folder/user.pem", "missing.pem"]:
            error = agent.refusal("lads_connect", **connect, cert_path=path, key_path=KEY)["error"]
            assert "`cert_path` must be a file in" in error
        error = agent.refusal("lads_connect", **connect, cert_path=CERTIFICATE, key_path="folder/key.pem")["error"]
        assert "`key_path` must be a file in" in error
        assert sessions(server, "token") == []
        agent.call("lads_connect", **connect, cert_path=str(pki / CERTIFICATE), key_path=KEY)

    configure(labgate, server.url, user_certificate=str(outside), user_key=KEY)
    with labgate.serve() as agent:
        agent.call("lads_get_state", **RHEOMETER)
        for other in [{"cert_path": CERTIFICATE, "key_path": KEY}, {"user": server.user, "password": server.password}]:
            assert "the operator has set" in agent.refusal("lads_connect", **connect, **other)["error"]
    assert sessions(server, "token") == ["X509IdentityToken"] * 2


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"security": "encrypt"}, "sign-and-encrypt"),
        ({"server_certificate_sha256": "ab" * 20}, "SHA-1"),
        ({"user_certificate": "user.der"}, "needs `user_key`"),
        ({"security_policy": STRONGEST, "security": "none"}, "has no use"),
    ],
)
def test_a_mistake_in_the_configuration_is_given_its_line(labgate, keys, cause):
    configure(labgate, "opc.tcp://127.0.0.1:1", **keys)
    done = run(labgate, "call", "list_instruments")
    assert done.returncode == 2
    assert "labgate.toml:5:" in done.stderr
    assert cause in done.stderr
