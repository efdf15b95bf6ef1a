"""The drift check on 10 hosts, beside Ansible, Mitogen, stock pyinfra and `ssh true`."""

import json
import time
from statistics import median

from driving.project import INVENTORY

from .. import figures
from ..fleet import deployed
from ..rivals import ansible, job, stock_pyinfra
from ..timing import Command, WrongAnswer, interleaved, note

HOSTS = 10
ROUNDS = 3
# Runs of a second or two vary the most and cost the least, so each round has several.
QUICK_RUNS = 3
# So that no command pays for the logouts of the one before.
SETTLE_SECONDS = 0.5
_NO_POST_QUANTUM = json.dumps({"disabled_algorithms": {"kex": ["sntrup*", "mlkem*"]}})

CHECK, DRY, APPLY = "`hostler check`", "`pyinfra --dry` with Hostler", "`hostler apply`, no change"
# The release whose connections paramiko made.
FIRST_COMMIT = "619a108"
FRESH, FIRST = "`hostler check`, new connections", f"`hostler check` at {FIRST_COMMIT}"
CLASSIC = "the same, with paramiko's key exchange"
ANSIBLE, MITOGEN, STOCK, SSH = "Ansible", "Ansible with Mitogen", "stock pyinfra", "`ssh true`"


def run():
    # Both releases find no drift only in what the first has deployed.
    with deployed(HOSTS, FIRST_COMMIT) as fleet:
        times = _race(fleet)
    yield from (figures.seconds(name, samples) for name, samples in times.items())
    took = {name: median(samples) for name, samples in times.items()}
    yield figures.at_most(f"{FRESH} / {FIRST}", took[FRESH] / took[FIRST], 1.2, "times")
    yield figures.Figure(f"{CLASSIC} / {FIRST}", f"{took[CLASSIC] / took[FIRST]:.2f} times")
    for door, target in ((CHECK, 20), (DRY, 12)):
        yield figures.at_least(f"{ANSIBLE} / {door}", took[ANSIBLE] / took[door], target, "times")
        yield figures.at_most(f"{door} / {STOCK}", took[door] / took[STOCK], 1, "times")
    yield figures.at_most(f"{APPLY} / {CHECK}", took[APPLY] / took[CHECK], 1.5, "times")


def _race(fleet):
    folder = fleet.folder / "rivals"
    job.write(folder, fleet.hosts)
    logging_in = {
        FIRST: fleet.check(commit=FIRST_COMMIT),
        STOCK: stock_pyinfra.command(fleet, folder),
        SSH: _ssh_true(fleet),
        FRESH: fleet.check(),
        CLASSIC: fleet.command(
            "hostler", "check", INVENTORY, "--data", f"ssh_paramiko_connect_kwargs={_NO_POST_QUANTUM}"
        ),
    }
    kept = {
        CHECK: fleet.check(),
        DRY: fleet.command("pyinfra", INVENTORY, "deploy.py", "--dry"),
        # Without -y, an apply that found something to do would exit 2.
        APPLY: fleet.command("hostler", "apply", INVENTORY),
    }
    with ansible.commands(fleet, folder) as (plain, mitogen):
        slow = {ANSIBLE: plain, MITOGEN: mitogen}
        everything = logging_in | kept | slow
        interleaved(logging_in | kept, 1)  # Warms the hosts' caches.
        times = {name: [] for name in everything}
        for number in range(ROUNDS):
            note(f"round {number + 1} of {ROUNDS}")
            for _ in range(QUICK_RUNS):
                fleet.end_connections()
                with fleet.expecting_logins(len(logging_in)):
                    _take_turns(logging_in, times)
                with fleet.expecting_logins(0):
                    _take_turns(kept, times)
            with fleet.expecting_logins(0):
                _take_turns(slow, times)
        _require_detection(fleet, everything)
    return times


def _take_turns(commands, times):
    for name, command in commands.items():
        time.sleep(SETTLE_SECONDS)
        times[name].append(command.measure().seconds)


def _ssh_true(fleet):
    script = 'printf "%s\\n" "$@" | xargs --max-procs 0 -I HOST ssh HOST true'
    return Command(["sh", "-c", script, "sh", *(host.name for host in fleet.hosts)], fleet.folder, fleet.env)


def _require_detection(fleet, commands):
    """A tool could be quick by checking nothing. Mitogen runs the same playbook as Ansible."""
    note("breaking one part of the job on each host, to see that every tool notices")
    broken = job.break_one_part_each(fleet.hosts)
    hosts = json.loads(fleet.command("hostler", "check", INVENTORY, "--json").run().text)["hosts"]
    noticed = {
        CHECK: {name for name, host in hosts.items() if host["state"] == "drift"},
        STOCK: stock_pyinfra.drifted(commands[STOCK].run().text),
        ANSIBLE: ansible.drifted(commands[ANSIBLE].run().text),
    }
    for tool, names in noticed.items():
        missed = {part for name, part in broken.items() if name not in names}
        if missed := missed - (job.NOT_DRIFT_TO_HOSTLER if tool == CHECK else set()):
            raise WrongAnswer(f"{tool} did not notice a change to: {', '.join(sorted(missed))}.")
