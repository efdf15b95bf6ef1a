"""replay.py record|plan INVENTORY FILE: `hostler check` in two halves, so that the second can run without hosts."""

import json
import sys
from pathlib import Path

from hostler.cli.scope import Scope


def record(session, file):
    session.connect(then=session.fleet.survey)
    file.write_text(json.dumps({host.name: host.plan.snapshot for host in session.hosts}))


def plan(session, file):
    from hostler.run.report import drift, plans

    snapshots = json.loads(file.read_text())
    hosts = session.hosts
    for host in hosts:
        session.fleet.replan(host, snapshots[host.name])
    plans.show(hosts)
    sys.exit(drift.exit_code(hosts))


if __name__ == "__main__":
    step, inventory, file = sys.argv[1:]
    {"record": record, "plan": plan}[step](Scope(inventory, (), (), (), ()).session(), Path(file))
