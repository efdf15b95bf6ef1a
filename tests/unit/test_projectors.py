"""A repo's projector is staged and passed to llama.cpp, and the user's own choice wins."""

import pytest

from hostler.plan import host as host_plan
from hostler.plan import upgrades
from hostler.release import assembly, rendering
from unit_support import amd, case, model_facts, plans, service_yaml, snapshot, snapshots, verdicts, wanted, write
from unit_support.snapshots import GIB

FILES = ["m-Q4_K_M.gguf", "mmproj-BF16.gguf", "mmproj-F16.gguf"]


def llama(model="{hub: a/b}", **keys):
    return service_yaml(engine="llamacpp", model=model, **keys)


def outcome(made):
    """The projectors that are staged, and the one that is passed."""
    [tree] = made.release["trees"].values()
    argv = made.command.argv
    assert argv.count("--mmproj") <= 1
    return [name for name in tree if "mmproj" in name], argv[argv.index("--mmproj") + 1] if "--mmproj" in argv else None


@pytest.mark.parametrize(
    ("model", "others", "chosen"),
    [
        ("m.gguf", "mmproj-BF16.gguf mmproj-F32.gguf mmproj-F16.gguf mmproj-Q8_0.gguf", "mmproj-F16.gguf"),
        ("m.gguf", "mmproj-Q8_0.gguf mmproj-F32.gguf mmproj-BF16.gguf", "mmproj-BF16.gguf"),
        ("ggml-model-q4_k.gguf", "ggml-model-f16.gguf mmproj-model-f16.gguf", "mmproj-model-f16.gguf"),
        ("g-3-4b-UD-Q4_K_XL.gguf", "g-3-4b-BF16.gguf mtp-g-3-4b.gguf imatrix.gguf mmproj-F16.gguf", "mmproj-F16.gguf"),
        ("Q4/m-Q4_0-00001-of-00001.gguf", "Q8/m-Q8_0.gguf mmproj-F16.gguf", "mmproj-F16.gguf"),
        ("m.i1-IQ3_M.gguf", "m.mmproj-Q8_0.gguf m.mmproj-fp16.gguf", "m.mmproj-fp16.gguf"),
        ("moon2-text-model-f16.gguf", "moon2-mmproj-f16.gguf", "moon2-mmproj-f16.gguf"),
        ("g-4b-Q4_0.gguf", "g-12b-Q4_0.gguf mmproj-g-12b-f16.gguf mmproj-g-4b-Q8_0.gguf", "mmproj-g-4b-Q8_0.gguf"),
        ("b/y.gguf", "a/x.gguf a/mmproj-F16.gguf b/mmproj-F32.gguf", "b/mmproj-F32.gguf"),
        ("smol.gguf", "mmproj-gemma-f16.gguf", None),
        ("smol.gguf", "gemma.gguf mmproj-F16.gguf", None),
        ("b/y.gguf", "a/x.gguf a/mmproj-F16.gguf", None),
    ],
)
def test_the_projector_that_belongs_to_the_model_is_chosen(tmp_path, model, others, chosen):
    made = wanted(tmp_path, llama(f"{{hub: a/b, file: {model}}}"), hub_files=[model, *others.split()])
    assert outcome(made) == (([chosen], f"/models/main/{chosen}") if chosen else ([], None))


@pytest.mark.parametrize(
    ("keys", "staged", "passed"),
    [
        ({}, ["mmproj-F16.gguf"], "/models/main/mmproj-F16.gguf"),
        ({"args": "{no-mmproj: true}"}, [], None),
        ({"args": "{mmproj_auto: false}"}, [], None),
        ({"args": "{mmproj: false}"}, [], None),
        ({"env": "{LLAMA_ARG_MMPROJ_AUTO: 0}"}, [], None),
        ({"args": "{mmproj: /own.gguf}"}, [], "/own.gguf"),
        ({"args": "{-mm: /own.gguf}"}, [], None),
        ({"args": "{mmproj: /models/main/mmproj-BF16.gguf}"}, ["mmproj-BF16.gguf"], "/models/main/mmproj-BF16.gguf"),
        ({"env": "{LLAMA_ARG_MMPROJ: /models/main/mmproj-BF16.gguf}"}, ["mmproj-BF16.gguf"], None),
        ({"model": "{hub: a/b, exclude: 'mmproj*'}"}, [], None),
        ({"model": "{hub: a/b, exclude: '*-F16*'}"}, ["mmproj-BF16.gguf"], "/models/main/mmproj-BF16.gguf"),
        ({"model": "{hub: a/b, include: '*Q4*'}"}, [], None),
        ({"model": "{hub: a/b, include: ['*Q4*', '*BF16*']}"}, ["mmproj-BF16.gguf"], "/models/main/mmproj-BF16.gguf"),
    ],
)
def test_the_users_choice_wins(tmp_path, keys, staged, passed):
    assert outcome(wanted(tmp_path, llama(**keys), hub_files=FILES)) == (staged, passed)


def test_an_uploaded_folder_brings_its_projector_and_a_single_file_does_not(tmp_path):
    write(tmp_path, {f"up/{name}": name for name in FILES})
    folder = wanted(tmp_path, llama("{upload: up}"))
    assert outcome(folder) == (["mmproj-F16.gguf"], "/models/main/mmproj-F16.gguf")
    assert folder.inputs.mounts[("model",)].uploads["mmproj-F16.gguf"] == tmp_path / "up/mmproj-F16.gguf"
    assert outcome(wanted(tmp_path, llama("{upload: up/m-Q4_K_M.gguf}"))) == ([], None)


def test_other_engines_and_drafts_get_none(tmp_path):
    for text in (service_yaml(engine="custom", command="[serve]"), llama("{path: /m.gguf}", draft="{hub: a/b}")):
        assert outcome(wanted(tmp_path, text, hub_files=FILES)) == ([], None)


def test_preflight_says_which_it_gets_or_that_it_gets_none(tmp_path):
    def said(level, text):
        return verdicts(case(tmp_path, text, release={"hub_files": FILES}), level).get("model-projector", "")

    assert "/models/main/mmproj-F16.gguf" in said("info", llama())
    assert "mmproj-BF16.gguf, mmproj-F16.gguf" in said("warn", llama("{hub: a/b, include: '*Q4*'}"))
    assert said("warn", llama("{hub: a/b, include: '*Q4*'}", args="{no-mmproj: true}")) == ""
    assert said("warn", llama("{hub: a/b, exclude: 'mmproj*'}")) == ""


@pytest.mark.parametrize(
    ("gpus", "args", "on_first", "in_ram"),
    [(0, "{}", 5000, 0), (2, "{}", 5000, 0), (2, "{no-mmproj-offload: true}", 0, 5000)],
)
def test_memory_counts_it(tmp_path, gpus, args, on_first, in_ram):
    def footprint(files):
        host, model = snapshot(gpus=[amd(n) for n in range(gpus)]), model_facts(format="gguf", weight_bytes=GIB)
        found = case(tmp_path, llama(args=args), host, model=model, release={"hub_files": files})
        return found.engine.footprint(found)

    before, after = footprint({"m.gguf": "m"}), footprint({"m.gguf": "m", "mmproj.gguf": "p" * 5000})
    assert after.shares[0].weights - before.shares[0].weights == on_first
    assert (after.shares[1:], after.ram.get("projector", 0)) == (before.shares[1:], in_ram)


def test_a_service_that_runs_without_it_is_no_drift_until_its_next_change(tmp_path):
    host = snapshot()
    old = wanted(tmp_path, llama(), host, hub_files=FILES, dialect=4)
    plain = wanted(tmp_path, llama(), hub_files=FILES[:1], dialect=4)
    assert old.release == plain.release
    plans.install(host, old.release)

    def planned(text):
        inputs = wanted(tmp_path, text, hub_files=FILES).inputs
        declared = plans.declared_with_inputs(tmp_path, text)[0]
        for tree in host_plan.request(declared, {"chat": inputs}, False, 1)["trees"]:
            missing = {"mmproj-F16.gguf": snapshots.file_problem("missing")}
            host["trees"].setdefault(tree, snapshots.tree_status(problems=missing, borrowed=None))
        planner = host_plan.Planner(rendering.Templates(tmp_path), whole_hosts=True)
        return planner.plan(declared, {"chat": inputs}, {"chat": {}}, host, host_plan.DeepCheck())

    same = planned(llama())
    [note] = same.findings
    assert (str(note.kind), same.has_work, same.services["chat"].newer) == ("upgrade-waiting", False, None)
    assert "--mmproj" in note.diff and "restart" not in note.detail
    changed = planned(llama(args="{ctx-size: 512}")).services["chat"]
    assert (
        changed.starts and changed.wanted.release["id"] == assembly.UNKNOWN_ID and len(changed.supplies.downloads) == 1
    )
    assert changed.wanted.inputs.dialect == upgrades.DIALECT
