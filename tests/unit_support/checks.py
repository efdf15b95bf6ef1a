"""The metrics of a check, for hosts that are snapshots."""

from prometheus_client.parser import text_string_to_metric_families

from hostler.run.report import drift, metrics

from . import plans

CHAT = {"engine": "custom", "command": ["serve"], "image": {"pull": "docker.io/org/engine:1"}}
WATCHDOG = {
    "every": 60,
    "failures": 3,
    "state": "missed",
    "detail": "It did not answer.",
    "misses": 2,
    "seconds_since_look": 20,
    "restarts": 4,
    "seconds_since_restart": 900,
    "restarted_at": 1700000000,
}


def text_of(hosts):
    return metrics.as_text("hostler", drift.exit_code(hosts), hosts).decode()


def with_every_metric(root):
    site = plans.Site(root, {"chat": CHAT})
    site.status().update(watchdog=WATCHDOG, answers=False)
    return text_of(site._survey())


def samples(text, name):
    """The labels and the `value` of each, less the label `check`."""
    found = [each for family in text_string_to_metric_families(text) for each in family.samples]
    return [
        {**{key: value for key, value in each.labels.items() if key != "check"}, "value": each.value}
        for each in found
        if each.name == f"hostler_{name}"
    ]


def value(text, name, **labels):
    (found,) = [each for each in samples(text, name) if labels.items() <= each.items()]
    return found["value"]
