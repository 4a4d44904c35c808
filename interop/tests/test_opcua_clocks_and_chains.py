"""Servers with a wrong clock, with a certificate chain, or without a service."""

import hashlib
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from support.bench import ALIAS, LONG_TEMPLATE, RHEOMETER, SHORT_TEMPLATE
from support.lads_server import start_lads_server
from support.operator import ONE_MODE, configure, run, trust
from support.tcp_relay import tcp_relay

pytestmark = ONE_MODE

WEEK_S = 7 * 86_400
PEM = serialization.Encoding.PEM


def write_expired_chain(folder: Path) -> str:
    """Writes a server's key, and its certificate followed by the issuer's. Gives the SHA-256 of the first."""
    keys = {name: rsa.generate_private_key(65537, 2048) for name in ["server", "issuer"]}

    def certificate(name: str) -> x509.Certificate:
        uri = x509.UniformResourceIdentifier("urn:labgate:lads-test-server")
        return (
            x509.CertificateBuilder()
            .subject_name(x509.Name.from_rfc4514_string(f"CN={name}"))
            .issuer_name(x509.Name.from_rfc4514_string("CN=issuer"))
            .public_key(keys[name].public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(datetime(2019, 1, 1))
            .not_valid_after(datetime(2020, 1, 1))
            .add_extension(x509.SubjectAlternativeName([uri]), critical=False)
            .add_extension(x509.BasicConstraints(ca=name == "issuer", path_length=None), critical=True)
            .sign(keys["issuer"], hashes.SHA256())
        )

    chain = [certificate(name) for name in keys]
    (folder / "chain.pem").write_bytes(b"".join(each.public_bytes(PEM) for each in chain))
    key = keys["server"].private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "key.pem").write_bytes(key)
    return hashlib.sha256(chain[0].public_bytes(serialization.Encoding.DER)).hexdigest()


@pytest.fixture(scope="module")
def chained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chain")
    sha256 = write_expired_chain(folder)
    with start_lads_server(f"--certificates={folder}", "--short-tokens") as server:
        yield server, sha256


@pytest.fixture(scope="module", params=[600, -WEEK_S])
def shifted(request):
    with start_lads_server(f"--clock-shift={request.param}", "--short-tokens") as server:
        yield server, timedelta(seconds=request.param)


def outlast_a_token(agent):
    """The tokens last 2.5 s, and a session that does not renew them in time is cut off."""
    assert not agent.call("lads_wait", **RHEOMETER, until="state", state="Aborted", timeout_s=5)["reached"]


def test_times_are_as_the_server_holds_them(labgate, shifted):
    server, shift = shifted
    server.reset()
    configure(labgate, server.url)
    with labgate.serve() as agent:
        before = datetime.now(UTC) + shift - timedelta(seconds=1)
        run_id = agent.call("lads_start_program", **RHEOMETER, template_name=SHORT_TEMPLATE)["invocation"]["run_id"]
        assert agent.call("lads_wait", **RHEOMETER, until="run_finished")["outcome"] == "ended"
        first = agent.call("lads_get_result", **RHEOMETER, run_id=run_id)
        assert before <= datetime.fromisoformat(first["started"]) <= datetime.now(UTC) + shift
        assert first["started_by_sha256"]
        asked = agent.call("lads_read_history", **RHEOMETER, function="Viscosity", last_s=60)["asked"]
        assert before <= datetime.fromisoformat(asked["start"]) + timedelta(seconds=60) <= datetime.now(UTC) + shift
    with labgate.serve() as agent:
        again = agent.call("lads_get_result", **RHEOMETER, run_id=run_id)
    assert again["snapshot"]["sha256"] == first["snapshot"]["sha256"]


def test_a_null_time_stays_null(labgate, shifted):
    server, _ = shifted
    server.reset()
    configure(labgate, server.url)
    with labgate.serve() as agent:
        run_id = agent.call("lads_start_program", **RHEOMETER, template_name=LONG_TEMPLATE)["invocation"]["run_id"]
        result = agent.call("lads_get_result", **RHEOMETER, run_id=run_id)
    assert (result["stopped"], result["status"]) == (None, "running")


def test_a_new_certificate_and_one_secure_session_serve_a_server_with_a_wrong_clock(labgate, shifted):
    server, _ = shifted
    server.reset()
    with tcp_relay(server.port) as relay:
        configure(labgate, relay.url)
        trust(labgate, ALIAS)
        with labgate.serve() as agent:
            outlast_a_token(agent)
        # A token that seemed to have expired would be renewed before every request.
        assert relay.sent.count(b"OPNF") < relay.sent.count(b"MSGF") / 2
    assert [session["mode"] for session in server.link()["sessions"]] == ["SignAndEncrypt"]
    own = x509.load_der_x509_certificate((labgate.home / "pki/client/certificate.der").read_bytes())
    own.verify_directly_issued_by(own)
    assert own.not_valid_before_utc < datetime.now(UTC) - timedelta(seconds=WEEK_S)


@pytest.mark.parametrize(
    ("keys", "mode"),
    [
        ({"security": "none"}, "None"),
        ({"security": "sign", "security_policy": "Basic256Sha256"}, "Sign"),
        ({"security": "sign-and-encrypt"}, "SignAndEncrypt"),
    ],
)
def test_the_first_certificate_of_a_chain_is_pinned_and_used(labgate, chained, keys, mode):
    server, sha256 = chained
    server.reset()
    configure(labgate, server.url, server_certificate_sha256=sha256, user=server.user, password_env="SECRET", **keys)
    with labgate.serve(SECRET=server.password) as agent:
        agent.call("lads_start_program", **RHEOMETER, template_name=SHORT_TEMPLATE)
        outlast_a_token(agent)
    assert [session["mode"] for session in server.link()["sessions"]] == [mode]
    assert server.report().methods == ["StartProgram"]


def test_a_chain_under_another_pin_is_refused(labgate, chained):
    server, _ = chained
    server.reset()
    configure(labgate, server.url, server_certificate_sha256="0" * 64)
    with labgate.serve() as agent:
        assert "certificate has changed" in agent.refusal("lads_get_state", **RHEOMETER)["error"]
    assert server.link()["sessions"] == []


def test_a_reply_whose_chain_was_altered_on_the_way_opens_no_session(labgate, chained):
    server, sha256 = chained
    server.reset()
    with tcp_relay(server.port) as relay:
        configure(labgate, relay.url, server_certificate_sha256=sha256, security="sign-and-encrypt")
        # The last of these is in the issuer's certificate, which only the reply's signature vouches for.
        relay.alter = lambda data: b"forger".join(data.rsplit(b"issuer", 1)) if data.startswith(b"OPN") else data
        with labgate.serve() as agent:
            agent.refusal("lads_get_state", **RHEOMETER)
            assert server.link()["sessions"] == []
            relay.alter = bytes
            assert agent.call("lads_get_state", **RHEOMETER)["state"] == "Stopped"


def test_trust_says_that_a_certificate_has_expired_and_takes_it(labgate, chained, server):
    expired, sha256 = chained
    done = run(labgate, "trust", expired.url, "--fingerprint", sha256)
    assert (done.returncode, "expired" in done.stdout, "CN=server" in done.stdout) == (0, True, True)
    assert json.loads(run(labgate, "trust", server.url, "--json").stdout)["certificate"]["expired"] is False


@pytest.mark.parametrize("status", ["BadNotSupported", "BadNotImplemented", "BadHistoryOperationUnsupported"])
def test_a_service_that_the_server_lacks_does_not_cost_the_session(agent, server, status):
    server.records(history_fault=status)
    error = agent.refusal("lads_read_history", **RHEOMETER, function="Viscosity")["error"]
    assert f"does not support a history read ({status})" in error
    assert agent.call("lads_get_state", **RHEOMETER)["state"] == "Stopped"
    assert len(server.link()["sessions"]) == 1
