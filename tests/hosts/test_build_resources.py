"""A build uses the machine and spares the server."""

import json
import os

import pytest

from driving import answer, container_id, standin_service

WORKSPACES = ".local/share/hostler/workspaces"
CORES = len(os.sched_getaffinity(0))
LOOK = """\
import json, os, resource
seen = {"cores": len(os.sched_getaffinity(0)), "files": resource.getrlimit(resource.RLIMIT_NOFILE)[0]}
seen["score"] = open("/proc/self/oom_score_adj").read().strip()
seen["shm"] = os.statvfs("/dev/shm").f_blocks * os.statvfs("/dev/shm").f_frsize
json.dump({**seen, **os.environ, "builds": len(open("/kept/builds").readlines())}, open("/opt/seen.json", "w"))
"""
BUILD_FILE = """\
FROM localhost/standin:1 AS on-amd64
FROM on-${TARGETARCH}
ARG max_jobs=99
ARG nvcc_threads=8
# Upstream's files ask nproc.
COPY . /opt/source
RUN --mount=type=cache,target=/kept echo >> /kept/builds && sh /opt/source/step.sh && python3 /opt/source/look.py
"""
FILL_THE_DISK = """\
python3 -c 'import os, shutil; os.posix_fallocate(os.open("/big", 66), 0, shutil.disk_usage("/").free - (100 << 20))'
sleep 600
"""


def meminfo(available_gib, mapped_gib=0):
    figures = {"MemTotal": 80, "MemAvailable": available_gib, "Mapped": mapped_gib}
    return "".join(f"{name}: {int(gib * 2**20):12} kB\n" for name, gib in figures.items())


def declare(lab, project, step="true", name="lab/looking", **image):
    repo = lab.git.repo(name)
    commit = repo.commit({"Containerfile": BUILD_FILE, "look.py": LOOK, "step.sh": step})
    project.services = {"chat": standin_service(image={"git": repo.url, "ref": commit, **image})}


def seen(host, user=None):
    return json.loads(host.run("podman exec chat cat /opt/seen.json", user).stdout)


@pytest.mark.long
def test_scratch_and_caches_are_kept_in_the_store_and_a_full_disk_ends_only_the_build(lab, project, new_host):
    host = new_host(lossy_disk=True)
    project.use(host)
    declare(lab, project, build_options=["--shm-size=100m"])
    project.apply()
    first, server = seen(host), container_id(host)
    assert (first["score"], first["nvcc_threads"], first["shm"]) == ("1000", "1", 100 << 20)
    assert 1 <= int(first["max_jobs"]) <= CORES
    assert first["files"] == min(int(host.run("ulimit -Hn").stdout), 1 << 20)
    assert host.run(f"ls {WORKSPACES}/looking/tmp; ls /var/tmp | grep -c buildah", check=False).stdout.split() == [
        *("buildah-cache-1000", "0")
    ]

    declare(lab, project, FILL_THE_DISK)
    assert "The build was ended, as " in project.apply(code=1).text
    assert container_id(host) == server and "Paris" in answer(host)
    assert int(host.run("df --output=avail -BG . | tail -1").stdout.strip()[:-1]) > 4

    host.run("fallocate -l $(( $(df --output=avail -B1 . | tail -1) - 400000000 )) filler")
    declare(lab, project, "true")
    refused = " ".join(project.apply(code=1).text.split())
    assert "The build needs at least 512.0 MiB" in refused and "] building:" not in refused
    host.run("rm filler")

    host.write(f"{WORKSPACES}/mine/note", "not Hostler's")
    assert "build cache" not in project.hostler("prune", "--keep", "0", "-y").stdout
    project.services = {"chat": standin_service()}
    project.apply()
    assert "build cache" in project.hostler("prune", "--keep", "0", "-y").stdout
    assert host.run(f"find {WORKSPACES} -mindepth 1 -printf '%P\\n'").stdout.split() == ["mine", "mine/note"]


@pytest.mark.long
@pytest.mark.skipif(CORES < 2, reason="needs two cores")
@pytest.mark.parametrize("base", ["podman", "forky"])
def test_jobs_follow_free_ram_and_a_build_that_takes_too_much_is_ended(lab, project, new_host, base):
    """The lab's hosts share the machine's RAM, so a file stands in for /proc/meminfo, and the build writes to it."""
    host = new_host(user="root", base=base)
    host.write("/run/ram/info", meminfo(70))
    host.run("mount --bind /run/ram/info /proc/meminfo")
    project.use(host)

    def set_memory(*figures):
        host.run("dd of=/run/ram/info conv=notrunc", input=meminfo(*figures))

    def taking_memory(condition):
        return f"if {condition}; then (sleep 2; cat /ram/low 1<>/ram/info) & sleep 600; fi"

    declare(lab, project)
    project.apply()
    assert int(seen(host)["max_jobs"]) == min(CORES, 16) == seen(host)["cores"]
    set_memory(20, 15)
    assert project.kinds() == set()
    declare(lab, project, "sleep 5")
    project.apply()
    assert [seen(host)[key] for key in ("max_jobs", "OMP_THREAD_LIMIT", "cores", "builds")] == ["1", "1", 1, 2]
    assert "OMP_" not in host.run("podman inspect chat").stdout.partition('"Env"')[2].partition("]")[0]

    # What a step has taken comes back when it is killed.
    set_memory(70)
    host.write("/run/ram/low", meminfo(1))
    host.write("/run/ram/high", meminfo(70))
    give_back = "while sleep 0.05; do pgrep -xf 'sleep 600' && { pidwait -xf 'sleep 600'; cat high 1<>info; }; done"
    host.run(f'systemd-run --working-directory=/run/ram sh -c "{give_back}"')
    declare(lab, project, taking_memory('[ "$max_jobs" != 1 ]'), build_options=["--volume=/run/ram:/ram"])
    assert "Trying again with 1 at a time." in " ".join(project.apply().text.split())
    assert seen(host)["max_jobs"] == "1"

    server = container_id(host)
    declare(lab, project, taking_memory("true"), build_options=["--volume=/run/ram:/ram"])
    assert "of RAM left. Free some RAM" in " ".join(project.apply(code=1).text.split())
    assert container_id(host) == server and "Paris" in answer(host)
