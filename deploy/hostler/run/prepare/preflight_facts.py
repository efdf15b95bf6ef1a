"""Gathers what preflight needs and a host does not have yet. What hosts share is found out once."""

from functools import partial

from ...console.activity import ACTIVITY
from ...errors import HostlerError, Unreachable
from ...plan.findings import Kind
from ...release import fact_keys, naming
from ...release.assembly import Wanted
from ...remote import jobs
from ...shared import actions, tree_urls
from ...shared.types.images import Build, SourceFacts, SourceQuestion
from ...shared.types.progress import Progress
from ..fleet.fleet import Fleet
from ..fleet.host import Host
from ..supply import relaying, source_relaying
from ..supply.cut_off import is_cut_off
from . import model_reading, tree_reading

_OTHER_RELEASE = {Kind.CONFIG_CHANGED, Kind.NOT_INSTALLED, Kind.CHANGE_WAITING}


def gather(fleet: Fleet, host: Host, keep: bool, relay: bool = False) -> None:
    """With `keep`, the host stores the facts for later runs. Without it, nothing is written there.

    With `relay`, a source that no host could fetch comes through the controller.
    """
    with ACTIVITY.task(host.name) as progress:
        known, found = host.plan.snapshot["preflight_facts"], {}
        for plan in host.plan.services.values():
            # A release that comes back or is not started yet is not examined, but its model decides its smoke check.
            if plan.wanted and (plan.is_examined or _OTHER_RELEASE & {each.kind for each in plan.findings}):
                found.update(model_reading.gather(fleet, host, plan.wanted))
            if plan.wanted and plan.is_examined:
                build = plan.wanted.image["build"] if plan.wanted.image else None
                if build and plan.supplies.image == "build" and _maker(host, plan.wanted).plan.snapshot["git"]:
                    key = fact_keys.source_key(build, plan.inputs.engine)
                    find = partial(_source, fleet, host, plan.wanted, build, keep, relay, progress)
                    if key not in known and (answer := fleet.once(key, find)) is not None:
                        found[key] = answer
                _try_devices(host, plan.wanted, progress)
        if keep and (lasting := {key: answer for key, answer in found.items() if fact_keys.lasts(key, answer)}):
            host.link.call(actions.KEEP_PREFLIGHT_FACTS, lasting)
        host.preflight_facts.update(found)
        fleet.replan(host)


def _maker(host: Host, wanted: Wanted) -> Host:
    return host.builders.get(wanted.inputs.name, host)


def _source(
    fleet: Fleet, host: Host, wanted: Wanted, build: Build, keep: bool, relay: bool, progress: Progress
) -> SourceFacts | None:
    is_tree = tree_urls.is_one(build["git"])
    if not (relay or is_tree) and sum(each.is_cut_off for each in fleet.hosts.values()) >= relaying.HOSTS_THAT_TRY:
        host.is_cut_off = True
        return None
    maker = _maker(host, wanted)
    store = maker.plan.snapshot["store"] if keep else None
    question: SourceQuestion = {"store": store, "build": build, "searches": dict(wanted.inputs.engine.source_searches)}
    try:
        if is_tree and not keep:
            return tree_reading.read(question, progress)
        if not keep:
            return maker.link.call(actions.READ_SOURCE, question, progress)
        if is_tree:
            source_relaying.send_working_tree(maker, build, progress)
        elif relay:
            progress("note", f"{build['git']} comes through the controller")
            source_relaying.send_source(maker, build, progress)
        job = f"source-{naming.digest(question)}"
        facts = jobs.run_resumable(maker.link, job, actions.READ_SOURCE_AS_JOB, question, progress)
        maker.fetched_commits.add(build["commit"])
        return facts
    except Unreachable:
        raise
    except HostlerError as error:
        host.is_cut_off |= keep and is_cut_off(error)
        progress("note", f"the source could not be read: {error.message}")
        return None


def _try_devices(host: Host, wanted: Wanted, progress: Progress) -> None:
    key, hardware = fact_keys.access_key(wanted.inputs.name), wanted.hardware
    if hardware.gpus and key not in host.preflight_facts:
        host.preflight_facts[key] = host.link.call(actions.TRY_DEVICES, hardware.device_files, progress)


def ask_images(fleet: Fleet, host: Host) -> None:
    """For `doctor`: asks the images that are on the host already, in throw-away containers."""
    for plan in host.plan.services.values():
        order = plan.wanted.image if plan.wanted else None
        if order and plan.supplies.image and (record := host.link.call(actions.EXAMINE_IMAGE, order)):
            host.plan.snapshot["images"][order["tag"]] = {"record": record, "tagged": None, "present": True}
    fleet.replan(host)
