"""A service that spans hosts may be looked at in part, and is changed only as a whole."""

import subprocess
import sys

from unit_support import service_yaml, write

SCRIPT = """
from hostler.bridge import inventories
from hostler.bridge.deploy_run import DeployRun
from hostler.bridge.session import Options, Session

def session(limit, **how):
    return Session(inventories.open_state("inventories/site.py", limit, [], []), Options("inventories/site.py", **how))

print(*(each.name for each in session(["b"], viewing=True).hosts))
whole = session([])
for host in whole.state.inventory:
    host.connected = True
whole.fleet.survey = lambda each: None
run = DeployRun(whole)
run.enrol(whole.fleet.hosts["a"], set())
run.close_enrolment({})
print(*(f"{each.name}: {each.error}" for each in whole.hosts))
"""


def test_a_view_may_leave_out_a_node_and_a_deploy_may_not(tmp_path):
    write(
        tmp_path,
        {
            "inventories/site.py": "gpu = ['a', 'b']",
            "group_data/all.yaml": service_yaml(nodes="[a, b]", network="host"),
        },
    )
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True, check=False)
    expected = "b\na: chat changes on all of its nodes at once. Give b Hostler's operations too.\n"
    assert done.stdout == expected, done.stderr
