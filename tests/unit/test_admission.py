"""Which images a host may be handed. tests/hosts/test_image_policy.py compares this with real podman."""

import pytest

from hostler.agent.images import admission
from hostler.shared import commands
from hostler.shared.failure import Failure

NAME = "eu.r.example:5000/team/engine"
PULL = f"{NAME}@sha256:{'0' * 64}"
QUESTION = {"store": "/srv/store", "tag": "localhost/hostler/engine:abc", "pull": PULL, "transport": "dir"}
ACCEPT, REJECT = [{"type": "insecureAcceptAnything"}], [{"type": "reject"}]


def objection(default=ACCEPT, transports=None, registries=None, **question):
    policy = {"default": default, "transports": transports}
    return admission.objection(QUESTION | question, policy, registries or {})


def table(blocked=True, location=""):
    return {"Blocked": blocked, "Location": location}


@pytest.mark.parametrize("scope", [PULL, NAME, "eu.r.example:5000/team", "eu.r.example:5000", "*.r.example", ""])
def test_a_scope_that_covers_the_image(scope):
    assert objection(transports={"docker": {scope: REJECT}}) == f"This host's policy.json rejects {NAME}."
    assert objection(REJECT, {"docker": {scope: ACCEPT}, "dir": {"": ACCEPT}}) is None


@pytest.mark.parametrize("scope", ["eu.r.example", "eu.r.example:5000/tea", "*.eu.r.example", f"{NAME}/more"])
def test_a_scope_that_does_not(scope):
    assert objection(transports={"docker": {scope: REJECT}}) is None


def test_the_narrowest_scope_counts_alone():
    assert objection(transports={"docker": {"*.example": REJECT, NAME: ACCEPT}}) is None
    assert objection(transports={"docker": {"*.example": ACCEPT, "*.r.example": REJECT}})


@pytest.mark.parametrize("kind", ["signedBy", "sigstoreSigned", "ofALaterPodman"])
def test_a_signature_can_only_be_checked_in_a_pull(kind):
    assert "wants a signature" in objection(transports={"docker": {NAME: [*ACCEPT, {"type": kind}]}})


def test_no_rules_allow_nothing():
    assert "rejects" in objection([])


def test_the_way_in_must_be_allowed_too():
    assert "`dir`" in objection(REJECT, {"docker": {"": ACCEPT}})
    assert objection(REJECT, {"docker": {"": ACCEPT}, "dir": {"/srv/store/builds": ACCEPT}}) is None
    assert "`docker-archive`" in objection(REJECT, {"dir": {"": ACCEPT}}, pull=None, transport="docker-archive")


def test_a_built_image_has_no_registry():
    assert objection(transports={"docker": {"": REJECT}}, pull=None, transport="docker-archive") is None


@pytest.mark.parametrize(
    ("registries", "blocker"),
    [
        ({"eu.r.example:5000": table(), "search": ["r.example"]}, "eu.r.example:5000"),
        ({"*.example": table()}, "*.example"),
        ({"*.example": table(), NAME: table(False)}, None),
        ({"eu.r.example:5000/tea": table(), "*.team": table()}, None),
        ({"eu.r.example:5000": table(False, "other/x"), "other/x/team": table()}, "other/x/team"),
    ],
)
def test_a_blocked_registry(registries, blocker):
    assert objection(registries=registries) == (blocker and f"This host's registries.conf blocks {blocker}.")


@pytest.mark.parametrize("text", ["{", "[]", "{}"])
def test_a_policy_that_cannot_be_read_allows_nothing(monkeypatch, text):
    monkeypatch.setattr(commands, "run", lambda argv: text if "trust" in argv else "{}")
    with pytest.raises(Failure, match="policy for images cannot be read"):
        admission.find_objection(QUESTION, print)


@pytest.mark.parametrize("name", ["docker.io/library/a", "index.docker.io/library/a", "index.docker.io/a"])
def test_another_name_for_docker_hub_meets_the_same_rules(name):
    pull = PULL.replace(NAME, name)
    assert objection(transports={"docker": {"docker.io/library/a": REJECT}}, pull=pull)
    assert objection(registries={"docker.io": table()}, pull=pull)
