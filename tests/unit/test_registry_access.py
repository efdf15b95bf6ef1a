"""Pins use the logins, helpers and certificates of podman and docker. Registries and helpers are stand-ins here."""

import base64
import json
import os
import shutil
import ssl
import subprocess
import sys
from contextlib import ExitStack, closing
from types import SimpleNamespace
from urllib.parse import parse_qsl

import pytest

from hostler.errors import HostlerError, Invalid
from hostler.pins import registry, registry_logins, registry_settings
from hostler.remote import patient_download
from lab.authority import issue_certificates, server_context
from lab.registry import basic
from lab.serving import Server

MANIFEST = b'{"schemaVersion": 2}'
DIGEST = registry.digest_of(MANIFEST)
GOOD = basic("me", "pa55:wörd")
ENTRY, STALE = ({"auth": each.split()[1]} for each in (GOOD, basic("me", "stale")))
PODMAN, DOCKER = "home/.config/containers/auth.json", "home/.docker/config.json"
REGISTRIES = "home/.config/containers/registries.conf"
UNSET = "REGISTRY_AUTH_FILE DOCKER_CONFIG XDG_CONFIG_HOME CONTAINERS_REGISTRIES_CONF REGISTRIES_CONFIG_PATH"


class Controller:
    """A home folder and an /etc of its own, and servers on loopback."""

    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        issue_certificates(folder, "127.0.0.1")

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def helper(self, name, server, user="me", secret="pa55:wörd"):
        found = json.dumps({"Username": user, "Secret": secret})
        self.program(
            name,
            f"""[ "$1 $(cat)" = "get {server}" ] && exec printf %s '{found}'\n"""
            "echo credentials not found in native keychain; exit 1",
        )

    def program(self, name, script):
        self.write(f"bin/docker-credential-{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def serve(self, answer, tls=True):
        context = server_context(self.folder) if tls is True else tls or None
        server = self._stack.enter_context(closing(Server("127.0.0.1", answer, [], context)))
        server.at = server.url.partition("//")[2]
        server.resolve = lambda: registry.resolve(f"{server.at}/team/engine:1")
        return server

    def private(self, wanted=GOOD, challenge='Basic realm="lab"', tls=True):
        def answer(exchange):
            if exchange.headers["Authorization"] == wanted:
                return send_manifest(exchange)
            exchange.send(401, b"", {"WWW-Authenticate": challenge})

        return self.serve(answer, tls)

    def behind(self, tokens, **how):
        return self.private("Bearer granted", f'Bearer realm="{tokens.url}/token",service=lab', **how)


@pytest.fixture
def controller(tmp_path, monkeypatch):
    for variable in [*UNSET.split(), "CURL_CA_BUNDLE", "NETRC"]:
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path / "run"))
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.crt"))
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(registry_settings, "ETC", tmp_path / "etc")
    with ExitStack() as stack:
        yield Controller(tmp_path, stack)


@pytest.fixture
def distrusting(controller, monkeypatch):
    """The servers' CA is not among the usual ones."""
    (other := controller.folder / "other").mkdir()
    issue_certificates(other, "127.0.0.2")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(other / "ca.crt"))


def send_manifest(exchange):
    exchange.send(200, MANIFEST)


def grant_to_good(exchange):
    exchange.send_json({"token": "granted"}) if exchange.headers["Authorization"] == GOOD else exchange.send(401)


def logins_sent(server):
    return [each.headers["Authorization"] for each in server.requests if each.headers["Authorization"]]


def refusal(server):
    with pytest.raises(HostlerError) as caught:
        server.resolve()
    assert "pa55" not in caught.value.message and ENTRY["auth"] not in caught.value.message
    return caught.value.message


@pytest.mark.parametrize(
    ("file", "variables"),
    [
        ("run/containers/auth.json", {}),
        (PODMAN, {}),
        (DOCKER, {}),
        ("x/config.json", {"DOCKER_CONFIG": "x"}),
        ("x/containers/auth.json", {"XDG_CONFIG_HOME": "x"}),
        ("x/logins", {"REGISTRY_AUTH_FILE": "x/logins"}),
    ],
)
def test_each_login_file(controller, monkeypatch, file, variables):
    server = controller.private()
    for name, value in variables.items():
        monkeypatch.setenv(name, str(controller.folder / value))
    controller.write(file, {"auths": {server.at: ENTRY}})
    assert server.resolve() == DIGEST


@pytest.mark.parametrize("key", ["{}/team", "{}/team/engine", "https://{}", "https://{}/v2/"])
def test_a_login_for_a_namespace_or_a_url(controller, key):
    server = controller.private()
    controller.write(PODMAN, {"auths": {key.format(server.at): ENTRY, server.at: STALE}})
    assert server.resolve() == DIGEST and logins_sent(server) == [GOOD]


@pytest.mark.parametrize("key", ["{}/other", "{}/tea", "{}/team/engine/more", "127.0.0.1", "{}0"])
def test_a_login_for_something_else_is_not_sent(controller, key):
    server = controller.private()
    controller.write(PODMAN, {"auths": {key.format(server.at): ENTRY}})
    assert "podman login" in refusal(server) and logins_sent(server) == []


@pytest.mark.parametrize("way", ["credHelpers", "credsStore", "credential-helpers"])
def test_a_credential_helper(controller, way):
    server = controller.behind(controller.serve(grant_to_good))
    controller.helper("vault", server.at)
    controller.helper("empty", "elsewhere")
    if way == "credential-helpers":
        controller.write(REGISTRIES, 'credential-helpers = ["empty", "vault"]')
    elif way == "credsStore":
        controller.write(DOCKER, {"auths": {server.at: {}}, "credsStore": "vault"})
    else:
        controller.write(DOCKER, {"credHelpers": {server.at: "vault"}, "credsStore": "empty"})
    assert server.resolve() == DIGEST


@pytest.mark.parametrize("key", ["docker.io", "docker.io/v2/", "https://index.docker.io/v1/", "registry-1.docker.io"])
@pytest.mark.parametrize("name", ["docker.io", "index.docker.io", "registry-1.docker.io"])
def test_docker_hub_has_several_names(controller, key, name):
    def found():
        return [each.headers for each in registry_logins.find(registry_settings.Settings(name, "library/a"))]

    controller.write(DOCKER, {"auths": {"other": {"auth": None}, key: ENTRY}})
    assert found() == [{"Authorization": GOOD}]
    controller.helper("vault", "https://index.docker.io/v1/")
    controller.write(DOCKER, {"credHelpers": {key: "vault"}})
    assert found() == [{"Authorization": GOOD}]


@pytest.mark.parametrize("from_helper", [False, True])
def test_an_identity_token_is_traded_for_an_access_token(controller, from_helper):
    forms = []

    def trade(exchange):
        forms.append(dict(parse_qsl(exchange.body.decode())))
        exchange.send_json({"access_token": "granted"})

    server = controller.behind(controller.serve(trade))
    controller.helper("vault", server.at, "<token>", "a&b")
    entry = {"auth": base64.b64encode(b"0000:").decode(), "identitytoken": "a&b"}
    controller.write(DOCKER, {"credsStore": "vault"} if from_helper else {"auths": {server.at: entry}})
    assert server.resolve() == DIGEST
    wanted = {"grant_type": "refresh_token", "refresh_token": "a&b", "client_id": "hostler"}
    assert forms == [wanted | {"service": "lab", "scope": "repository:team/engine:pull"}]


def test_an_identity_token_follows_no_redirect(controller):
    elsewhere = controller.serve(grant_to_good, tls=False)
    server = controller.behind(controller.serve(lambda each: each.send(307, b"", {"Location": elsewhere.url})))
    controller.write(DOCKER, {"auths": {server.at: {"identitytoken": "pa55"}}})
    assert "NoToken" in refusal(server) and elsewhere.requests == []


def test_a_stale_login_gives_way_to_the_next_and_is_named_if_none_is_left(controller):
    tokens = controller.serve(grant_to_good)
    server = controller.behind(tokens)
    stale = controller.write(PODMAN, {"auths": {server.at: STALE}})
    controller.write("run/containers/auth.json", {"auths": {"elsewhere": ENTRY}})
    assert f"The login from {stale} was refused." in refusal(server)
    controller.write(DOCKER, {"auths": {server.at: ENTRY}})
    assert server.resolve() == DIGEST


def test_no_helper_runs_while_none_is_needed(controller):
    public, private = controller.serve(send_manifest), controller.private()
    controller.program("vault", f"touch {controller.folder}/ran")
    controller.write(DOCKER, {"credsStore": "vault"})
    controller.write(PODMAN, {"auths": {private.at: ENTRY}})
    assert public.resolve() == private.resolve() == DIGEST and not (controller.folder / "ran").exists()


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        (DOCKER, {"credsStore": "absent"}, "docker-credential-absent is not on the PATH"),
        (DOCKER, {"credsStore": "failing"}, "| docker-credential-failing get` shows why"),
        (DOCKER, {"credsStore": "babbling"}, "| docker-credential-babbling get` shows why"),
        (DOCKER, '{"auths": pa55', "config.json is malformed"),
        (PODMAN, {"auths": ["pa55"]}, "auth.json is malformed"),
        (f"{PODMAN}/x", "", "auth.json cannot be read"),
        (REGISTRIES, "[[", "registries.conf is malformed"),
        ("etc/docker/daemon.json", {"insecure-registries": 1}, "daemon.json is malformed"),
    ],
)
def test_broken_settings_stop_no_public_image_and_are_named_for_a_private_one(controller, file, content, words):
    controller.program("failing", "echo pa55; exit 1")
    controller.program("babbling", "echo pa55")
    controller.write(file, content)
    public = controller.behind(controller.serve(lambda exchange: exchange.send_json({"token": "granted"})))
    assert public.resolve() == DIGEST
    assert words in refusal(controller.private())


def test_a_registry_that_hides_what_is_private(controller):
    def answer(exchange):
        if exchange.path == "/v2/":
            return exchange.send(401, b"", {"WWW-Authenticate": 'Basic realm="lab"'})
        return send_manifest(exchange) if exchange.headers["Authorization"] == GOOD else exchange.send(404)

    server = controller.serve(answer)
    controller.write(PODMAN, {"auths": {server.at: ENTRY}})
    assert server.resolve() == DIGEST


def test_a_token_is_kept_until_it_expires(controller):
    tokens = controller.serve(lambda exchange: exchange.send_json({"token": valid[0]}))
    challenge, valid = {"WWW-Authenticate": f'Basic realm="x", Bearer realm="{tokens.url}"'}, ["first"]
    server = controller.serve(
        lambda each: (
            send_manifest(each)
            if each.headers["Authorization"] == f"Bearer {valid[0]}"
            else each.send(401, b"", challenge)
        )
    )
    repository = registry.Repository(f"{server.at}/a")
    assert repository.manifest("1") == repository.manifest("2") == MANIFEST and len(tokens.requests) == 1
    valid[0] = "second"
    assert repository.manifest("1") == MANIFEST and len(tokens.requests) == 2


def test_a_login_stays_with_its_registry_and_netrc_has_no_say(controller):
    storage = controller.private("never")
    server = controller.serve(
        lambda each: (
            each.send(307, b"", {"Location": storage.url})
            if each.headers["Authorization"] == GOOD
            else each.send(401, b"", {"WWW-Authenticate": 'Basic realm="lab"'})
        )
    )
    controller.write(PODMAN, {"auths": {server.at: ENTRY}})
    controller.write("home/.netrc", "default login other password other\n").chmod(0o600)
    with pytest.raises(Invalid):
        server.resolve()
    assert logins_sent(server) == [GOOD] and storage.requests and logins_sent(storage) == []


def test_the_relay_outlasts_a_rate_limit_of_the_token_server(controller, monkeypatch):
    pauses = []
    monkeypatch.setattr(patient_download, "time", SimpleNamespace(sleep=pauses.append, monotonic=lambda: 0))
    tokens = controller.serve(
        lambda each: each.send_json({"token": "granted"}) if pauses else each.send(429, b"", {"Retry-After": 9})
    )
    repository = registry.Repository(f"{controller.behind(tokens).at}/a")
    patience = patient_download.Patience("a", lambda *_: None)
    assert repository.manifest(DIGEST, insist=patience.get) == MANIFEST and pauses == [9]


@pytest.mark.parametrize(
    "folder", ["home/.config/containers", "etc/containers", "etc/docker", "home/.config/docker", "home/.docker"]
)
def test_a_private_ca_counts_for_its_registry_alone(controller, distrusting, folder):
    server, other = controller.serve(send_manifest), controller.serve(send_manifest)
    controller.write(f"{folder}/certs.d/{server.at}/any name.crt", (controller.folder / "ca.crt").read_text())
    assert server.resolve() == DIGEST
    assert f"certs.d/{other.at}/ca.crt" in refusal(other)


def test_a_private_ca_of_the_system(controller, distrusting, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(controller.folder / "ca.crt"))
    assert controller.serve(send_manifest).resolve() == DIGEST


def test_a_private_ca_adds_to_the_usual_ones_and_a_broken_one_is_named(controller):
    server = controller.private()
    broken = controller.write(f"etc/docker/certs.d/{server.at}/ca.crt", "no certificate")
    assert f"may read. {broken} cannot be read as a certificate" in refusal(server)


def test_a_client_certificate(controller):
    context = server_context(controller.folder)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(controller.folder / "ca.crt")
    server = controller.serve(send_manifest, context)
    certificate = controller.write(f"etc/containers/certs.d/{server.at}/me.cert", "")
    shutil.copy(controller.folder / "server.crt", certificate)
    assert "with an unencrypted me.key beside it" in refusal(server)
    shutil.copy(controller.folder / "server.key", certificate.with_suffix(".key"))
    assert server.resolve() == DIGEST


def insecure(more="", location="AT"):
    return f'[[registry]]\nlocation = "{location}"\ninsecure = true\n{more}'


@pytest.mark.parametrize(
    ("file", "content"),
    [
        (REGISTRIES, insecure()),
        (f"{REGISTRIES}.d/a.conf", insecure(location="AT/team")),
        ("etc/containers/registries.conf", '[registries.insecure]\nregistries = ["AT"]'),
        ("etc/containers/registries.conf.d/a.conf", insecure()),
        ("etc/docker/daemon.json", '{"insecure-registries": ["AT"]}'),
        ("home/.docker/daemon.json", '{"insecure-registries": ["10.0.0.0/8", "127.0.0.0/24"]}'),
    ],
)
@pytest.mark.parametrize(("tls", "how"), [(False, "over plain HTTP"), (True, "with no check of its certificate")])
@pytest.mark.filterwarnings("error::urllib3.exceptions.InsecureRequestWarning")
def test_a_registry_that_is_marked_insecure(controller, distrusting, capsys, file, content, tls, how):
    server = controller.behind(controller.serve(grant_to_good, tls), tls=tls)
    controller.write(PODMAN, {"auths": {server.at: ENTRY}})
    path = controller.write(file, content.replace("AT", server.at))
    assert server.resolve() == server.resolve() == DIGEST
    assert capsys.readouterr().err == f"{server.at} is reached {how}, since {path} marks it insecure.\n"


@pytest.mark.parametrize(
    "files",
    [
        {},
        {REGISTRIES: insecure(location="AT/other")},
        {REGISTRIES: insecure('[[registry]]\nlocation = "AT/team"')},
        {REGISTRIES: insecure('prefix = "AT"', "mirror.example")},
        {REGISTRIES: insecure(), f"{REGISTRIES}.d/a.conf": '[[registry]]\nlocation = "AT"'},
        {REGISTRIES: "", "etc/containers/registries.conf.d/a.conf": insecure()},
        {"etc/docker/daemon.json": '{"insecure-registries": ["10.0.0.0/8", "127.0.0.1", "a/b"]}'},
    ],
)
def test_no_other_registry_is_asked_in_clear(controller, files):
    server = controller.private(tls=False)
    controller.write(PODMAN, {"auths": {server.at: ENTRY}})
    for file, content in files.items():
        controller.write(file, content.replace("AT", server.at))
    assert "`insecure = true`" in refusal(server) and server.requests == []


def test_a_trusted_certificate_is_preferred_even_so(controller, capsys):
    server = controller.serve(send_manifest)
    controller.write(REGISTRIES, insecure(location=server.at))
    assert server.resolve() == DIGEST and capsys.readouterr().err == ""


def test_a_registry_cannot_downgrade_by_itself(controller):
    plain = controller.serve(send_manifest, tls=False)
    assert "redirects team/engine:1 to plain HTTP" in refusal(
        controller.serve(lambda exchange: exchange.send(302, b"", {"Location": plain.url}))
    )
    tokens = controller.serve(grant_to_good, tls=False)
    server = controller.behind(tokens)
    controller.write(PODMAN, {"auths": {server.at: ENTRY | {"identitytoken": "pa55"}}})
    assert "no login was sent there" in refusal(server)
    assert logins_sent(tokens) == [] and {each.method for each in tokens.requests} == {"GET"}


def test_a_run_that_asks_no_registry_imports_no_library_for_one():
    code = "import sys, hostler.run.apply; print({'docker', 'hostler.pins.registry_client'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
