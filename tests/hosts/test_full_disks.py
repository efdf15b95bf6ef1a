"""Whichever disk is full or read-only, a switch is refused, committed or restored, and the report says which."""

import pytest

from driving import Project, container_id, edition, serving, wait_until

# Small disks of their own, so that each can fail alone.
FOLDERS = {
    "op": {"store": "/mnt/store", "units": "/home/op/.config/containers", "state": "/home/op/.local/state"},
    "root": {"store": "/mnt/store", "units": "/etc/containers/systemd", "state": "/var/lib/hostler/state"},
}
FAULTS = {
    "full": ("cat /dev/zero >>{0}/filler; true", "rm {0}/filler"),
    "read-only": ("mount --bind -o ro {0} {0}", "umount --lazy {0}"),
}


class Scene:
    def __init__(self, project, host):
        self.project, self.host, self.count = project, host, 0
        self.folders = {**FOLDERS[host.user], "run": "/run"}

    def run(self, command, disk):
        self.host.run(command.format(self.folders[disk]), "root")

    def next_edition(self, fault="", is_held=False):
        """One that is held loads until its name is in /home/gate."""
        self.count += 1
        env = {"STANDIN_LOADS_UNTIL": f"/gate/{self.count}" if is_held else "/"}
        unit = {"Container": {"Volume": "/home/gate:/gate:ro"}}
        self.project.services = {"chat": edition(str(self.count), fault, env=env, unit=unit)}
        return str(self.count)

    def await_recovery(self):
        journal = f"$(find {self.folders['state']} -name journal.json)"
        wait_until(lambda: not self.host.run(f"echo {journal}", "root").stdout.strip(), what="the recovery")

    def running_release(self):
        return self.host.run("podman inspect -f '{{index .Config.Labels \"io.hostler.release\"}}' chat").stdout.strip()


@pytest.fixture(scope="module")
def scenes(lab, tmp_path_factory):
    """One at a time, by user."""
    made = {}

    def scene_of(user):
        if user not in made:
            for other in list(made):
                made.pop(other).host.remove()
            host = lab.host("disks", user=user)
            host.run("mkdir -p .config .local")
            for folder in FOLDERS[user].values():
                host.run(
                    f"mkdir -p {folder}; mount -t tmpfs -o size=64m,mode=755 disk {folder}; chown {user} {folder}",
                    "root",
                )
            host.run("mkdir /home/gate; mount -o remount,size=96m /run", "root")
            scene = made[user] = Scene(Project(tmp_path_factory.mktemp("disks"), lab.env()), host)
            scene.project.use(host)
            scene.project.settings = {"store": "/mnt/store"}
            scene.next_edition()
            scene.project.apply()
        return made[user]

    yield scene_of
    for scene in made.values():
        scene.host.remove()


def case(user, disk, fault, release, result, in_ci=False):
    return pytest.param(user, disk, fault, release, result, marks=[] if in_ci else [pytest.mark.long])


@pytest.mark.parametrize(
    ("user", "disk", "fault", "release", "result"),
    [
        case("op", "store", "full", "good", "restarted", in_ci=True),
        case("op", "units", "full", "good", "restarted"),
        case("op", "state", "full", "good", "restarted"),
        case("op", "run", "full", "good", "restarted"),
        case("op", "store", "read-only", "good", "failed, restored"),
        case("op", "units", "read-only", "good", "failed, restored"),
        case("op", "state", "read-only", "good", "failed, restored", in_ci=True),
        case("op", "state", "full", "garbage", "failed, restored"),
        case("op", "run", "full", "garbage", "FAILED, DOWN"),
        case("root", "units", "full", "good", "restarted"),
        case("root", "run", "full", "good", "restarted"),
        case("root", "run", "full", "garbage", "failed, restored"),
        case("root", "store", "read-only", "garbage", "failed, restored"),
        case("root", "state", "read-only", "good", "failed, restored"),
    ],
)
def test_a_disk_that_fails_while_the_new_release_loads(scenes, user, disk, fault, release, result):
    scene = scenes(user)
    project, host, (strike, mend) = scene.project, scene.host, FAULTS[fault]
    old = wait_until(lambda: serving(host))
    new = scene.next_edition("" if release == "good" else release, is_held=True)
    running = project.start_apply()
    running.wait_for("loading chat")
    scene.run(strike, disk)
    try:
        host.run(f"touch /home/gate/{new}", "root")
        text = running.finish()
        is_put_off = (user, disk) == ("op", "run") or (disk, fault) == ("state", "read-only")
        assert ("keeps trying" in text) == is_put_off, text
        assert running.process.returncode == {"restarted": int(is_put_off), "FAILED, DOWN": 4}.get(result, 1), text
        if result != "FAILED, DOWN":
            assert serving(host) == (new if result == "restarted" else old), text
            assert f"{scene.running_release()}  {result}" in text
    finally:
        scene.run(mend, disk)

    scene.await_recovery()
    assert serving(host) == (new if result == "restarted" else old)
    scope = "--user" if user == "op" else ""
    assert host.run(f"systemctl {scope} show chat -P Restart").stdout == "always\n"
    scene.next_edition()
    assert project.kinds(code=3) <= {"config-changed", "unreported-switch"}
    project.apply()
    folders = " ".join(scene.folders.values())
    assert host.run(f"find {folders} -name .hostler-reserve", "root", check=False).stdout == ""


@pytest.mark.long
def test_a_release_that_passed_is_not_stopped_for_one_that_could_not_start(scenes):
    scene = scenes("op")
    faults = {"units": FAULTS["read-only"], "run": FAULTS["full"]}
    new = scene.next_edition(is_held=True)
    running = scene.project.start_apply()
    running.wait_for("loading chat")
    for disk, (strike, _) in faults.items():
        scene.run(strike, disk)
    try:
        scene.host.run(f"touch /home/gate/{new}", "root")
        text = running.finish(1)
        assert f"{scene.running_release()}  restarted" in text and "Read-only file system" in text
        assert "switch-unfinished" in scene.project.kinds(code=3)
    finally:
        for disk, (_, mend) in faults.items():
            scene.run(mend, disk)

    scene.await_recovery()
    assert serving(scene.host) == new
    assert scene.project.kinds() == set()


@pytest.mark.parametrize(
    ("disk", "strike", "words"),
    [
        (
            "run",
            "fallocate -l $(($(df --output=avail /run | tail -1) - 8192))K /run/filler",
            "in /run/systemd, which has",
        ),
        ("store", FAULTS["read-only"][0], "is on a read-only file system"),
    ],
    ids=["8 MiB in run", "read-only store"],
)
def test_a_disk_that_has_failed_is_named_before_the_stop(scenes, disk, strike, words):
    scene = scenes("op")
    before = container_id(scene.host)
    scene.next_edition()
    scene.run(strike, disk)
    try:
        assert words in scene.project.apply(code=1).stderr
    finally:
        scene.run(FAULTS["full" if disk == "run" else "read-only"][1], disk)
    assert container_id(scene.host) == before
