"""replay.py record|plan INVENTORY FILE: `hostler check` in two halves, so that the second can run without hosts."""

import json
import sys
from pathlib import Path

from hostler.cli.scope import Scope


def record(session, file):
    session.connect(then=session.fleet.survey)
    file.write_text(json.dumps({target.name: target.plan.snapshot for target in session.apply.targets}))


def plan(session, file):
    from hostler.run.report import drift

    snapshots = json.loads(file.read_text())
    targets = session.apply.targets
    for target in targets:
        target.latest_plan = session.fleet.planner.plan(target.declared, target.inputs, snapshots[target.name], {})
    drift.show(targets)
    sys.exit(drift.exit_code(targets))


if __name__ == "__main__":
    step, inventory, file = sys.argv[1:]
    {"record": record, "plan": plan}[step](Scope(inventory, (), (), (), ()).session(), Path(file))
