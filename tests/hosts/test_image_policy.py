"""No way to a host gets round its policy for images, and only a lack of route or login leads through the controller."""

import json
from contextlib import closing

import pytest

from driving import answer, standin_service
from hostler.agent.images import admission
from hostler.shared import failure_words
from lab.authority import server_context
from lab.registry import Registry
from lab.serving import Server

ACCEPT, REJECT = [{"type": "insecureAcceptAnything"}], [{"type": "reject"}]
SIGNED_BY = [{"type": "signedBy", "keyType": "GPGKeys", "keyPath": "/dev/null"}]
SIGSTORE = [{"type": "sigstoreSigned", "keyPath": "/dev/null", "signedIdentity": {"type": "matchRepository"}}]
RELAYED = "Going through the controller"


def restrict(host, default=ACCEPT, registries="", **transports):
    host.write("/etc/containers/policy.json", json.dumps({"default": default, "transports": transports}), user="root")
    host.write("/etc/containers/registries.conf.d/test.conf", registries, user="root")


def blocking(prefix):
    return f'[[registry]]\nprefix = "{prefix}"\nlocation = "{prefix}"\nblocked = true\n'


def images(host):
    return host.run("podman images --all --quiet").stdout.split()


@pytest.fixture
def bare_host(new_host):
    """It has no images, and its podman tries each pull once."""

    def make(name="alpha", **options):
        host = new_host(name, images=False, **options)
        host.write("/etc/containers/containers.conf.d/once.conf", "[engine]\nretry = 0\n", user="root")
        return host

    return make


@pytest.fixture
def registry(lab):
    with closing(Registry(lab.address, server_context(lab.folder))) as registry:
        yield registry


@pytest.fixture
def image(project, registry):
    image = registry.push_standin("lab/ruled:1")
    project.services = {"chat": standin_service(image={"pull": image})}
    return image


@pytest.mark.long
def test_a_rejected_image_comes_by_no_way(lab, project, registry, image, bare_host):
    open_host, strict = bare_host("open"), bare_host("strict")
    restrict(strict, docker={registry.address: REJECT})

    project.use(strict)
    refusal = project.apply(code=1).stderr
    assert "This host's policy refuses" in refusal and "rejected by policy" in refusal and RELAYED not in refusal

    project.use(open_host, strict)
    assert "does not take the image from open" in project.apply(code=1).stderr
    assert images(open_host)

    strict.block(lab.address)
    refusal = project.apply(code=1).stderr
    assert "cannot reach" in refusal and "policy.json rejects" in refusal and RELAYED not in refusal
    assert images(strict) == []


@pytest.mark.long
@pytest.mark.parametrize("base", ["podman", "forky"])
def test_signatures_and_blocks_hold_with_a_route_and_without(lab, project, registry, image, bare_host, base):
    host = bare_host(base=base)
    project.use(host)
    cases = [
        ({"docker": {registry.address: SIGNED_BY}}, "wants a signature"),
        ({"docker": {f"{registry.address}/lab": SIGSTORE}}, "wants a signature"),
        ({"registries": blocking(registry.address)}, "policy refuses"),
    ]
    for rules, _ in cases:
        restrict(host, **rules)
        assert "This host's policy refuses" in project.apply(code=1).stderr
    host.block(lab.address)
    for rules, words in [*cases, ({"default": REJECT, "docker": {"": ACCEPT}}, "by the transport `dir`")]:
        restrict(host, **rules)
        assert words in project.apply(code=1).stderr
    assert images(host) == []

    restrict(host, REJECT, docker={registry.address: ACCEPT}, dir={"/home/op/.local/share/hostler/builds": ACCEPT})
    assert RELAYED in project.apply().stderr and "Paris" in answer(host)


@pytest.mark.long
def test_a_builder_does_not_get_round_a_block_and_a_host_that_takes_no_archive_pulls(
    project, registry, image, bare_host
):
    builder, host = bare_host("builder"), bare_host()
    project.use(builder, host)
    project.settings = {"builder": "builder"}
    restrict(host, registries=blocking(registry.address))
    assert f"registries.conf blocks {registry.address}" in project.apply("--limit", "alpha", code=1).stderr
    assert images(builder) and images(host) == []

    restrict(host, REJECT, docker={registry.address: ACCEPT})
    assert "by the transport `docker-archive`" in project.apply("--limit", "alpha").stderr
    assert "Paris" in answer(host)


@pytest.mark.long
def test_a_host_that_takes_no_archive_builds_for_itself_unless_there_is_a_builder(lab, project, new_host):
    first, strict = new_host("first"), new_host("strict")
    restrict(strict, **{"docker-archive": {"": REJECT}})
    repo = lab.git.repo("lab/ruled")
    repo.commit(lab.standin.source("custom"))
    project.use(first, strict)
    project.services = {"chat": standin_service(image={"git": repo.url})}

    project.settings = {"builder": "first"}
    assert "take out `builder`" in project.apply(code=1).stderr
    project.settings = {}
    assert "[strict] building:" in project.apply().stderr and "Paris" in answer(strict)


@pytest.mark.long
def test_a_pull_that_fails_for_another_reason_ends_there_and_a_lack_of_login_does_not(
    project, registry, image, bare_host, tmp_path
):
    host = bare_host()
    project.use(host)

    def refusal():
        words = project.apply(code=1).stderr
        assert RELAYED not in words and images(host) == []
        return words

    project.services = {"chat": standin_service(image={"pull": f"{registry.address}/lab/ruled@sha256:{'0' * 64}"})}
    assert "manifest unknown" in refusal()
    project.services = {"chat": standin_service(image={"pull": image})}
    registry.corrupts_blobs = True
    assert "digest" in refusal().lower()
    registry.corrupts_blobs = False
    host.run("rm -r /etc/ssl/certs/*", "root")
    assert f"/etc/containers/certs.d/{registry.address}/ca.crt" in refusal()

    host.run(
        f"install -D /usr/local/share/ca-certificates/lab.crt /etc/containers/certs.d/{registry.address}/ca.crt", "root"
    )
    registry.login = ("me", "pa55word")
    (tmp_path / "auth.json").write_text(json.dumps({"auths": {registry.address: {"auth": "bWU6cGE1NXdvcmQ="}}}))
    project.env["REGISTRY_AUTH_FILE"] = str(tmp_path / "auth.json")
    done = project.apply()
    assert "does not let this host read" in done.stderr and RELAYED in done.stderr and "Paris" in answer(host)
    assert "pa55word" not in done.text and "bWU6cGE1NXdvcmQ" not in done.text


@pytest.mark.long
@pytest.mark.parametrize("base", ["podman", "forky"])
def test_there_is_an_objection_exactly_where_podman_refuses_the_pull(registry, image, bare_host, base):
    host, at = bare_host(base=base), registry.address
    address = at.partition(":")[0]
    pull = f"{at}/lab/ruled@{registry.digest(image)}"
    question = {"store": "/store", "tag": "a:b", "pull": pull, "transport": "dir"}
    scopes = [pull, f"{at}/lab/ruled", f"{at}/lab/ruled:1", f"{at}/lab", f"{at}/la", at, address, ""]
    scopes.append(f"*.{address.partition('.')[2]}")
    cases = [{"docker": {scope: REJECT}} for scope in scopes]
    cases += [{"docker": {at: REJECT, scope: ACCEPT}} for scope in scopes]
    cases += [{"registries": blocking(prefix)} for prefix in (at, address, f"{at}/lab", f"{at}/la")]
    cases.append({"registries": f'{blocking(at)}[[registry]]\nlocation = "{at}/lab"\n'})
    cases.append({"registries": f'{blocking(f"{at}/x")}[[registry]]\nprefix = "{at}/lab"\nlocation = "{at}/x/y"\n'})
    verdicts = []
    for rules in cases:
        restrict(host, **rules)
        policy = json.loads(host.run("podman image trust show --raw").stdout)
        registries = json.loads(host.run("podman info --format='{{json .Registries}}'").stdout)
        pulled = host.run(f"podman pull {pull}", check=False)
        verdicts.append(failure_words.kind("podman", "pull", pulled.stderr.splitlines()) if pulled.returncode else "ok")
        assert verdicts[-1] == ("policy" if admission.objection(question, policy, registries) else "ok"), rules
    assert set(verdicts) == {"ok", "policy"}


@pytest.mark.long
@pytest.mark.parametrize("base", ["podman", "forky"])
def test_the_words_of_real_podman_and_git(lab, bare_host, base):
    host = bare_host(base=base)

    def kinds(server, variables=""):
        address = server.url.partition("//")[2]
        tries = {("podman", "pull"): f"{address}/a/b:1", ("git", "ls-remote"): f"https://{address}/a"}
        return [
            failure_words.kind(*words, done.stderr.splitlines())
            for words, target in tries.items()
            for done in [host.run(f"GIT_TERMINAL_PROMPT=0 {variables} {' '.join(words)} {target}", check=False)]
        ]

    def answering(status):
        headers = {"WWW-Authenticate": 'Basic realm="lab"'}
        return Server(lab.address, lambda each: each.send(status, b"no", headers), [], server_context(lab.folder))

    for status, kind in {401: "no-login", 403: "no-login", 500: None}.items():
        with closing(answering(status)) as server:
            assert kinds(server) == [kind, kind], status
    assert kinds(server) == ["no-route", "no-route"]
    with closing(answering(200)) as server:
        host.run("rm /etc/ssl/certs/*.0; ls /etc/ssl/certs/*.pem | head -1 | xargs cat >/tmp/other.crt", "root", False)
        host.run("rm /etc/ssl/certs/*; cp /tmp/other.crt /etc/ssl/certs/ca-certificates.crt", "root")
        assert kinds(server) == ["untrusted", "untrusted"]
