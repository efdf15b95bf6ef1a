"""Which failures of podman and git count as a lack of route or login. tests/hosts/ has the real programs say them."""

import pytest

from hostler.errors import HostlerError
from hostler.run.supply.cut_off import is_cut_off
from hostler.shared import commands, failure_words
from hostler.shared.failure import Failure

SOURCE = "Error: initializing source docker://r.example/a@sha256:0"
PING = f"{SOURCE}: pinging container registry r.example"
GET = f'{PING}: Get "https://r.example/v2/"'
READ = f"{SOURCE}: reading manifest sha256:0 in r.example/a"
REFUSED = "dial tcp 10.0.0.1:443: connect: connection refused"
ACCESS = "fatal: unable to access 'https://g.example/a/'"
SSH_END = "\nfatal: Could not read from remote repository.\nPlease make sure you have the correct access rights"


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        (f"{GET}: {REFUSED}", "no-route"),
        (f"{GET}: dial tcp: lookup r.example: no such host", "no-route"),
        (f"{GET}: dial tcp 10.0.0.1:443: i/o timeout", "no-route"),
        (f"{GET}: net/http: TLS handshake timeout", "no-route"),
        (f"{GET}: read tcp 10.0.0.2:1->10.0.0.1:443: read: connection reset by peer", "no-route"),
        (f"{GET}: EOF", "no-route"),
        (f"{GET}: Forbidden", "no-route"),
        (f"{GET}: Access violation", "no-route"),
        (f"{GET}: remote error: tls: certificate required", "no-login"),
        (f"{READ}: unauthorized", "no-login"),
        (f"{READ}: requested access to the resource is denied", "no-login"),
        (f"{PING}: denied: not yours", "no-login"),
        (f'{PING}: StatusCode: 403, "<html>"', "no-login"),
        (f"{SOURCE}: unable to retrieve auth token: invalid username/password: unknown", "no-login"),
        (f"{SOURCE}: Requesting bearer token: invalid status code from registry 403 (Forbidden)", "no-login"),
        ("Error: Source image rejected: Running image docker://r.example/a is rejected by policy.", "policy"),
        ("Error: Source image rejected: A signature was required, but no signature exists", "policy"),
        (f"Error: Source image rejected: reading signatures: {REFUSED}", "policy"),
        (f"{SOURCE}: registry r.example is blocked in /etc/containers/registries.conf or /etc", "policy"),
        (f"{GET}: tls: failed to verify certificate: x509: certificate signed by unknown authority", "untrusted"),
        (f"{GET}: http: server gave HTTP response to HTTPS client", "untrusted"),
        (f"{READ}: manifest unknown", None),
        (f"{READ}: toomanyrequests: slow down", None),
        (f"{PING}: received unexpected HTTP status: 503 Service Unavailable", None),
        ("Error: writing blob: Digest did not match, expected sha256:0, got sha256:1", None),
        ("Error: writing blob: write /var/tmp/1: no space left on device", "disk-full"),
        ("Error: words of a later podman", None),
        # Only the last try counts, and only the registry itself.
        (f"level=warning msg=Failed, retrying: {REFUSED}\n{READ}: manifest unknown", None),
        (f"{SOURCE}: (Mirrors also failed: [m/a: manifest unknown]\n[n/a: x509: no]): r/a: {REFUSED}", "no-route"),
        (f"{SOURCE}: (Mirrors also failed: [m/a: {REFUSED}]): r/a: registry r is blocked in /etc", "policy"),
        (f"{SOURCE}: (Mirrors also failed: [m/a: {REFUSED}]): r/a: manifest unknown", None),
        # An image's name is not a cause.
        ("Error: reading manifest sha256:0 in r.example/x509/tls/denied/unauthorized: manifest unknown", None),
    ],
)
def test_a_failed_pull(words, kind):
    assert failure_words.kind("podman", "pull", words.splitlines()) == kind


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        (f"{ACCESS}: Could not resolve host: g.example", "no-route"),
        (f"{ACCESS}: Failed to connect to g.example port 443 after 0 ms: Could not connect to server", "no-route"),
        (f"{ACCESS}: CONNECT tunnel failed, response 403", "no-route"),
        ("fatal: unable to look up g.example (port 9418) (Temporary failure in name resolution)", "no-route"),
        (f"ssh: connect to host g.example port 22: Connection timed out{SSH_END}", "no-route"),
        (f"fatal: '/home/me/engine' does not appear to be a git repository{SSH_END}", "no-route"),
        ("fatal: could not read Username for 'https://g.example': terminal prompts disabled", "no-login"),
        (f"{ACCESS}: The requested URL returned error: 403", "no-login"),
        (f"git@g.example: Permission denied (publickey).{SSH_END}", "no-login"),
        (f"Host key verification failed.{SSH_END}", "no-login"),
        (f"ERROR: Repository not found.{SSH_END}", "no-login"),
        ("@ WARNING: REMOTE HOST IDENTIFICATION HAS CHANGED! @\nHost key verification failed.", "untrusted"),
        (f"{ACCESS}: server verification failed: certificate signer not trusted.", "untrusted"),
        (f"{ACCESS}: SSL certificate problem: unable to get local issuer certificate", "untrusted"),
        (f"{ACCESS}: The requested URL returned error: 503", None),
        ("error: cannot open 'FETCH_HEAD': Permission denied", None),
        ("fatal: pack is corrupted (SHA1 mismatch)", None),
        ("fatal: write error: No space left on device\nfatal: Connection reset by peer", "disk-full"),
    ],
)
def test_a_failed_fetch(words, kind):
    assert failure_words.kind("git", "fetch", words.splitlines()) == kind


def test_a_step_of_a_build_that_has_no_network_is_not_the_hosts_lack_of_a_route():
    assert failure_words.kind("podman", "build", [f"{GET}: {REFUSED}"]) is None


def test_real_git_is_read_and_named_past_its_settings(tmp_path):
    with pytest.raises(Failure, match="`git ls-remote` failed") as failure:
        commands.run(["git", "-c", "core.fsync=all", "ls-remote", str(tmp_path / "none")], env={"LC_ALL": "C"})
    assert failure.value.kind == "no-route"


def test_only_a_lack_of_route_or_login_leads_to_the_controller():
    kinds = ["no-route", "no-login", "policy", "untrusted", "disk-full", None]
    assert [kind for kind in kinds if is_cut_off(HostlerError("failed", kind=kind))] == ["no-route", "no-login"]
