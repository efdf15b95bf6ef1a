"""A service with `nodes`: what is derived, and what is refused."""

import pytest

from hostler.config import node_rules, project
from hostler.pins.lockfile import Lockfile
from hostler.plan import examination, service
from hostler.preflight import config_rules, node_group
from hostler.release import assembly, inputs, nodes, rendering, uploads
from unit_support import complaints, model_facts, nvidia, service_status, service_yaml, snapshot, write

LINKS = {"a": {"eth0": "192.0.2.1/24", "ib0": "10.1.0.1/24"}, "b": {"eno1": "192.0.2.2/24", "ib7": "10.1.0.2/24"}}


def load(root, keys, own="", hosts="ab"):
    write(root, {"group_data/all.yaml": service_yaml(**{"nodes": "[a, b]", "model": "{path: /m}", **keys})})
    write(root, {"group_data/b.yaml": f"services: {{chat: {{{own}}}}}"})
    return project.load(root, [project.Member(name) for name in hosts], config_rules.of_service)


def wanted(root, gpus=(2, 2), own="", rdma=False, **keys):
    loaded = load(root, keys, own)
    gathered, surveyed = inputs.gather(loaded, Lockfile(root), uploads.Hashes()), {}
    for (name, links), count in zip(LINKS.items(), gpus, strict=True):
        found = snapshot(gpus=[nvidia(index) for index in range(count)], services={"chat": service_status()})
        found["machine"] |= {"interfaces": links, "rdma": rdma}
        surveyed[name] = loaded.hosts[name], found
    templates = rendering.Templates(root)
    return {
        name: (
            assembly.assemble(
                each["chat"],
                surveyed[name][1],
                {},
                templates,
                node=nodes.place(each["chat"], name, surveyed[name][1], surveyed),
            ),
            surveyed[name][1],
        )
        for name, each in gathered.items()
    }


def refusals(found, model=None, unreached=()):
    cases = {
        name: examination.candidate_of(service.ServicePlan(each.inputs, service_status(), each), each, seen)
        for name, (each, seen) in found.items()
    }
    for name, case in cases.items():
        case.models[("model",)] = (model or {}).get(name)
    return {each.id: each.evidence for each in node_group.rules(cases, list(unreached)) if each.level == "refuse"}


@pytest.mark.parametrize(
    ("gpus", "args", "tensor", "pipeline"),
    [
        (4, "{}", "4", "2"),
        (0, "{}", "1", "2"),
        (4, "{tensor-parallel-size: 8}", "8", "1"),
        (4, "{pipeline-parallel-size: 4}", "2", "4"),
    ],
)
def test_sizes_are_derived_unless_set(tmp_path, gpus, args, tensor, pipeline):
    found = wanted(tmp_path, (gpus, gpus), args=args)
    for each, _ in found.values():
        assert (each.command.args["--tensor-parallel-size"], each.command.args["--pipeline-parallel-size"]) == (
            tensor,
            pipeline,
        )
    assert refusals(found) == {}


@pytest.mark.parametrize(
    ("keys", "own", "head", "address", "interface"),
    [
        ({}, "", "192.0.2.1", "192.0.2.2", "eno1"),
        ({"node_address": "10.1.0.0/16"}, "", "10.1.0.1", "10.1.0.2", "ib7"),
        ({"node_interface": "ib0"}, "node_interface: ib7", "10.1.0.1", "10.1.0.2", "ib7"),
        ({}, "node_address: 10.1.0.99", "192.0.2.1", "10.1.0.99", "ib7"),
    ],
)
def test_addresses(tmp_path, keys, own, head, address, interface):
    command = wanted(tmp_path, own=own, **keys)["b"][0].command
    assert (command.args["--master-addr"], command.args["--node-rank"], command.args["--headless"]) == (head, "1", True)
    assert (command.env["VLLM_HOST_IP"], command.env["NCCL_SOCKET_IFNAME"]) == (address, interface)


def test_rdma(tmp_path):
    found = wanted(tmp_path, own="rdma: true", rdma=True)
    assert (
        "AddDevice=/dev/infiniband\n" in found["b"][0].release["unit"]
        and "Network=host\n" in found["b"][0].release["unit"]
    )
    assert refusals(found) == {}
    assert list(refusals(wanted(tmp_path, own="rdma: true"))) == ["group-rdma"]


@pytest.mark.parametrize(
    ("how", "model", "check", "words"),
    [
        ({"gpus": (2, 1)}, {}, "group-sizes", "The GPUs are 2 on a, 1 on b."),
        ({"gpus": (2, 1), "args": "{-tp: 2, -pp: 2}"}, {}, "group-sizes", "makes 4 ranks"),
        ({"gpus": (2, 0)}, {}, "group-unlike", "b has the backend cpu"),
        ({"model": "{hub: org/a}", "own": "model: {hub: org/b}"}, {}, "group-unlike", "model org/b"),
        ({"model": "{hub: org/a}"}, {"a": model_facts(), "b": model_facts(weight_bytes=7)}, "group-unlike", "7 bytes"),
        ({"own": "image: {pull: docker.io/org/other:1}"}, {}, "group-unlike", "org/other:1"),
        ({}, {"a": model_facts(), "b": model_facts(weight_bytes=7)}, "group-unlike", "of 7 bytes"),
        ({"args": "{tensor-parallel-size: 3}"}, {}, "group-sizes", "makes 3 ranks"),
        ({"own": "args: {tensor-parallel-size: 4}"}, {}, "group-sizes", "differ between the nodes"),
        ({}, dict.fromkeys("ab", model_facts(shape={"layers": 1})), "group-sizes", "cannot make 2 pipeline stages"),
    ],
)
def test_what_does_not_fit_together_is_refused(tmp_path, how, model, check, words):
    assert words in refusals(wanted(tmp_path, **how), model)[check]


@pytest.mark.parametrize(
    "how",
    [{"gpus": (4, 2), "args": "{tensor-parallel-size: 2, pipeline-parallel-size: 2}"}, {"own": "model: {hub: org/a}"}],
)
def test_a_spare_gpu_or_a_copy_of_the_model_is_no_obstacle(tmp_path, how):
    assert refusals(wanted(tmp_path, **how), dict.fromkeys("ab", model_facts())) == {}


def test_a_model_that_one_node_could_not_read_is_not_unlike(tmp_path):
    assert refusals(wanted(tmp_path), {"a": model_facts(), "b": model_facts(weight_bytes=0)}) == {}


def test_a_link_that_fails_is_refused(tmp_path):
    assert refusals(wanted(tmp_path), unreached=["b cannot reach a."]) == {"group-reach": "b cannot reach a."}


@pytest.mark.parametrize(
    ("keys", "own", "hosts", "words"),
    [
        ({"nodes": "[a, bb]"}, "", "ab", "bb is not in the inventory. Did you mean b?"),
        ({}, "", "a", "the selection leaves out b"),
        ({}, "nodes: [b, a]", "ab", "`nodes` differs between its nodes"),
    ],
)
def test_hosts_must_agree(tmp_path, keys, own, hosts, words):
    assert words in str(next(node_rules.problems(load(tmp_path, keys, own, hosts).hosts, ["a", "b"])))


@pytest.mark.parametrize(("host", "clashes"), [("a", True), ("b", False), ("c", False)])
def test_only_the_head_claims_the_port(tmp_path, host, clashes):
    write(
        tmp_path,
        {f"group_data/{host}.yaml": service_yaml("other"), "group_data/all.yaml": service_yaml(nodes="[a, b]")},
    )
    hosts = project.load(tmp_path, [project.Member(name) for name in "abc"], config_rules.of_service).hosts
    assert ["runs on port 8000 too" in str(each) for each in node_rules.problems(hosts, "abc")] == [True] * clashes


def test_a_host_that_is_no_node_does_not_get_the_service(tmp_path):
    assert load(tmp_path, {}, hosts="abc").hosts["c"].services == {}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"nodes": "[alpha]"}, "two or more hosts"),
        ({"network": "private"}, "must be host"),
        ({"args": "{nnodes: 2}"}, "follows from `nodes`"),
        ({"engine": "llamacpp"}, "means nothing to llamacpp"),
    ],
)
def test_config_errors(tmp_path, keys, words):
    assert words in complaints(tmp_path, service_yaml(**{"nodes": "[alpha, b]", **keys}))[0]


def test_a_former_node_can_be_told_that_the_service_is_absent(tmp_path):
    write(tmp_path, {"group_data/c.yaml": "services: {chat: {state: absent}}"})
    hosts = load(tmp_path, {}, hosts="abc").hosts
    assert hosts["c"].services["chat"].state == "absent" and not list(node_rules.problems(hosts, "abc"))
