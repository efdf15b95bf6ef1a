"""What `hostler fit` prints, put before the planner and preflight as an apply would."""

import random
import re

import pytest

from hostler import engines
from hostler.config.schema import Source
from hostler.pins.lockfile import Lockfile, refs_of
from hostler.plan import host as host_plan
from hostler.plan.fit import advice, rooms, variants
from hostler.plan.fit.sizing import STEP, Placement, trained_context
from hostler.release import fact_keys, inputs, rendering, uploads
from hostler.shared.sizes import GIB
from hostler.views import fit as view
from unit_support import cases, plans, projects, releases, snapshots

NEIGHBOURS = [
    "{state: absent}",
    "{engine: llamacpp, image: {pull: e.org/e}, model: {hub: org/small}, args: {ctx-size: 8192, ngl: 99}}",
    "{engine: vllm, image: {pull: e.org/e}, model: {hub: org/small}, args: {gpu-memory-utilization: 0.3}}",
]
SMALL = cases.model_facts(weight_bytes=GIB)


def pin_of(size, projector=0):
    sizes = {"m-Q4_0.gguf": size, "config.json": 9, "model.safetensors": size, "mmproj-F16.gguf": projector}
    files = {name: {"size": each, "digest": f"sha256:{each:064x}"} for name, each in sizes.items() if each}
    return {"id": releases.COMMIT, "files": files}


class Case:
    """A random model, on a random host beside a random service."""

    def __init__(self, root, seed, has_gpus=True):
        self.root, choice = root, random.Random(seed).choice
        self.engine = engines.named(choice(["llamacpp", "vllm"]))
        is_gguf, layers = self.engine.weights == "gguf", choice([24, 32, 80])
        attention = choice([{}, {"latent_size": 576}, {"sliding_window": 1024, "full_attention_layers": layers // 2}])
        heads = choice([{"heads": 32, "kv_heads": 8}, {"heads": 28, "kv_heads": 4}, {"heads": 32, "kv_heads": 32}])
        self.facts = cases.model_facts(
            format="gguf" if is_gguf else "huggingface",
            weight_bytes=choice([2, 5, 9, 15, 30]) * GIB,
            context_length=choice([40960, 131072, 1000000]),
            shape={**SMALL["shape"], "layers": layers, **heads, **attention},
        )
        self.pin = pin_of(self.facts["weight_bytes"], choice([0, GIB]))
        self.host = snapshots.snapshot(gpus=self._gpus(choice) if has_gpus else [])
        self.host["machine"]["ram"] = choice([32, 64, 128]) * GIB
        self.others = f"services:\n  other: {choice(NEIGHBOURS if has_gpus else NEIGHBOURS[:1])}\n"
        declared, plan = self.plan()
        outline = rooms.Outline("new", self.engine)
        (variant,) = variants.of(Source(hub="org/m"), self.pin, None, self.engine)
        variant = variant.like(self.facts)
        self.advice = advice.for_room(outline, [variant], rooms.of_host(declared, plan, outline), None)

    @staticmethod
    def _gpus(choice):
        card = choice([snapshots.nvidia, snapshots.amd])
        return choice(
            [
                [card(vram=choice([8, 16, 24, 48]) * GIB)],
                [card(index, vram=choice([12, 24]) * GIB) for index in range(choice([2, 3, 4]))],
                [snapshots.nvidia(vram=0, integrated=True)],
                [snapshots.amd(target="gfx1151", vram=choice([16, 96]) * GIB, integrated=True)],
            ]
        )

    def plan(self, *pasted):
        project, lockfile = projects.load(self.root, self.others, *pasted), Lockfile(self.root)
        declared = project.hosts["alpha"]
        for name, service in declared.services.items():
            self.host["services"][name] = snapshots.service_status()
            for ref in refs_of(service).values():
                pins = {"org/m": self.pin, "org/small": pin_of(GIB)}
                lockfile.set(name, ref, pins.get(ref.source, {"id": releases.DIGEST}))
        gathered = inputs.gather(project, lockfile, uploads.Hashes(trust_cache=False))["alpha"]
        for name, each in gathered.items():
            for mount in each.mounts_of_any_dialect:
                self.host["trees"][mount.tree] = snapshots.tree_status()
                facts = self.facts if name == "new" else SMALL
                self.host["preflight_facts"][fact_keys.model_key(mount, self.host)] = facts
        planner = host_plan.Planner(rendering.Templates(self.root), whole_hosts=True, examines_all=True)
        with plans.compiling_once():
            secrets = {name: {} for name in gathered}
            return declared, planner.plan(declared, gathered, secrets, self.host, host_plan.DeepCheck())

    def objections(self, text):
        verdicts = self.plan(text)[1].services["new"].verdicts
        assert any(each.id.startswith("memory-") and each.level != "unknown" for each in verdicts)
        return {each.id for each in verdicts if each.level in ("refuse", "warn")}


def pasted(placement, context):
    return "\n".join(view.service_lines(advice.Offer(placement, context))) + "\n"


def test_on_gpus_preflight_draws_the_line_where_fit_does(tmp_path):
    outcomes = []
    for seed in range(80):
        case = Case(tmp_path, seed)
        (placement,), offer = case.advice.placements, case.advice.offer
        longest = offer.context if offer else 0
        if offer:
            assert case.objections(pasted(placement, longest)) == set(), seed
        if longest < trained_context(case.facts):
            assert case.objections(pasted(placement, longest + STEP)) & {"memory-gpu", "memory-ram"}, seed
        outcomes.append("none" if not offer else "whole" if longest == trained_context(case.facts) else "part")
    assert min(map(outcomes.count, ["none", "part", "whole"])) >= 10


def test_on_the_cpu_it_also_counts_mapped_weights_and_spares_a_fifth_of_ram(tmp_path):
    limited = 0
    for seed in range(25):
        case = Case(tmp_path, seed, has_gpus=False)
        (placement,), offer = case.advice.placements, case.advice.offer
        if offer is None:
            continue
        assert case.objections(pasted(placement, offer.context)) == set(), seed
        if offer.context < trained_context(case.facts):
            limited += 1
            case.host["machine"]["ram"] = case.host["machine"]["ram"] * 4 // 5
            for context, expected in ((offer.context, set()), (offer.context + STEP, {"memory-ram"})):
                text = re.sub(r"(ctx-size.*)", r"\1\n      no-mmap: true", pasted(placement, context))
                assert case.objections(text) == expected, seed
    assert limited >= 5


@pytest.mark.parametrize("seed", range(6))
def test_what_a_model_needs_is_the_smallest_card_that_preflight_accepts(tmp_path, seed):
    case = Case(tmp_path, seed)
    case.others = f"services:\n  other: {NEIGHBOURS[0]}\n"
    (own,) = case.advice.placements
    placement = Placement(own.outline, own.variant, rooms.described("", [GIB]))
    needed = placement.needs(8192)

    for size, expected in ((needed, set()), (needed - GIB // 10, {"memory-gpu"})):
        case.host["gpus"] = [snapshots.nvidia(vram=size)]
        assert case.objections(pasted(placement, 8192)) == expected
