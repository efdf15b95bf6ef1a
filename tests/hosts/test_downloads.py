"""Downloads under faults. The origins are stand-ins."""

import hashlib
import random
from urllib.parse import urlsplit

import pytest

from driving import answer, container_id, standin, standin_service, wait_until
from lab.standin import weights

SIZE = 48 << 20
STORE = ".local/share/hostler"
# How many pages of a file are in the page cache.
RESIDENT = """
import ctypes, mmap, sys
with open(sys.argv[1]) as file:
    mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
pages = ctypes.create_string_buffer(len(mapped) // 4096 + 1)
assert not ctypes.CDLL(None).mincore(ctypes.byref(ctypes.c_char.from_buffer(mapped)), len(mapped), pages)
print(sum(byte & 1 for byte in pages.raw))
"""
# With no read-ahead, which on some disks takes in the whole file.
READ_HALF = """
import os, sys
descriptor = os.open(sys.argv[1], os.O_RDONLY)
os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
os.read(descriptor, os.fstat(descriptor).st_size // 2)
"""


def model(seed=0, size=SIZE):
    return weights.gguf(size=size)[:-size] + random.Random(seed).randbytes(size)


def served_hash(host):
    (digest,) = standin(host)["files"].values()
    return digest


@pytest.fixture
def host(project, new_host):
    host = new_host()
    project.use(host)
    return host


@pytest.mark.long
def test_servers_that_ration_expire_links_or_have_no_ranges(lab, project, host):
    origins = [
        lab.origin(model(1), refusals=3),
        lab.origin(model(2), link_uses=10),
        lab.origin(model(3), ranges=False),
    ]
    project.services = {"chat": standin_service(files={f"/models/{n}": each.source for n, each in enumerate(origins)})}

    project.apply()

    assert list(standin(host)["files"].values()) == [origin.source["sha256"] for origin in origins]
    rationed, expiring, _ = origins
    assert len(rationed.refused_at) == 3
    # Only requests that were already on their way may follow a refusal.
    assert len([at for at in rationed.served_at if 0 < at - rationed.refused_at[-1] < 2]) < 16
    assert expiring.expired > 0 and expiring.bytes_sent < SIZE * 1.1


@pytest.mark.parametrize(
    "fault",
    [
        "controller killed",
        pytest.param("job killed", marks=pytest.mark.long),
        pytest.param("link cut", marks=pytest.mark.long),
        pytest.param("reboot", marks=pytest.mark.long),
    ],
)
def test_a_download_carries_on(lab, project, host, fault):
    origin = lab.origin(model(), stall_at=SIZE * 9 // 10, bytes_per_second=2 << 20)
    project.services = {"chat": standin_service(model=origin.source)}
    running = project.start_apply()
    wait_until(lambda: origin.is_stalled)
    assert host.run(f"find {STORE} -name '*.gguf' -o -name 'sha256-*[0-9a-f]' ! -path '*/locks/*'").stdout == ""

    if fault == "controller killed":
        running.kill()
        running = project.start_apply()
        running.wait_for("is already running; following it")
    elif fault == "job killed":
        host.run("systemctl --user kill --signal=KILL 'hostler-stage-*'")
    elif fault == "link cut":
        host.cut_link()
        running.wait_for("reconnect")
        host.restore_link()
    else:
        # What still waits in a socket would be lost through no fault of the download.
        sent = sum(request.bytes_sent for request in origin.requests if request.client == host.address)
        wait_until(lambda: int(host.run(f"du -B1 {STORE}/blobs/*.part").stdout.split()[0]) > sent - (2 << 20))
        host.power_cut()
        host.boot()
    origin.resume()

    running.finish(0)
    assert served_hash(host) == origin.source["sha256"]
    assert origin.bytes_sent < SIZE * 1.2
    assert len({request.headers["Range"] for request in origin.requests}) > 40
    assert " left" in host.run("cat .local/state/hostler/jobs/stage-*/log").stdout or fault != "controller killed"


@pytest.mark.long
def test_a_file_that_changes_under_the_download_never_gets_its_name(lab, project, host):
    origin = lab.origin(model(), stall_at=SIZE // 2)
    project.services = {"chat": standin_service(model=origin.source)}
    running = project.start_apply()
    wait_until(lambda: origin.is_stalled)
    origin.content, origin.etag = model(seed=1), '"2"'
    origin.resume()

    assert f"has sha256:{origin.source['sha256']}, not" in running.finish(1)
    assert host.run(f"find {STORE} -size +1M").stdout == ""


@pytest.mark.long
def test_a_full_disk_leaves_the_server_unharmed(lab, project, host):
    host.run("mkdir /small && mount -t tmpfs -o size=160m,uid=$(id -u op) tmpfs /small", "root")
    project.settings = {"store": "/small"}
    project.services = {"chat": standin_service()}
    project.apply()
    before = container_id(host)
    lab.hub.publish("lab/too-large", {"m.gguf": model(size=170 << 20)})
    project.services["chat"]["model"] = {"hub": "lab/too-large"}
    assert "[disk-space]" in project.apply(code=1).stderr

    origin = lab.origin(model(), stall_at=SIZE // 4)
    project.services["chat"]["model"] = origin.source
    running = project.start_apply()
    wait_until(lambda: origin.is_stalled)
    host.run("fallocate -l 100M /small/other")
    origin.resume()
    assert "Make room" in running.finish(1)
    assert container_id(host) == before and answer(host)

    host.run("rm /small/other")
    project.apply()
    assert served_hash(host) == origin.source["sha256"]


@pytest.mark.long
def test_gated_repo(lab, project, host):
    token = "hf_a_token_for_the_gated_repo"
    lab.hub.publish("lab/gated", {"m.gguf": model(size=2 << 20), "other.gguf": "x", "README.md": "-"}, token=token)
    repo = lab.git.repo("lab/gated")
    repo.commit(lab.standin.source("custom"))
    project.services = {"chat": standin_service(image={"git": repo.url}, model={"hub": "lab/gated", "file": "m.gguf"})}
    refused = project.apply(code=1).stderr
    assert "HF_TOKEN" in refused and "] building:" not in refused

    project.env["HF_TOKEN"] = token
    output = project.apply("--diff").text

    assert list(standin(host)["files"]) == ["/models/main/m.gguf"]
    storage = urlsplit(lab.hub.storage_url).netloc
    redirected = [request for request in lab.hub.requests if request.headers["Host"] == storage]
    assert redirected and not any("Authorization" in request.headers for request in redirected)
    places = "/home/op /run /tmp /var/tmp /var/log"
    assert token not in output
    assert host.run(f"grep -rlsF -D skip -f - {places}", "root", check=False, input=token).stdout == ""


@pytest.mark.long
def test_the_hosts_proxy_is_used(lab, project, host):
    proxy = lab.origin(model(size=2 << 20))
    host.write("/etc/environment", f"http_proxy=http://{urlsplit(proxy.url).netloc}\n", user="root")
    project.services = {"chat": standin_service(model={**proxy.source, "url": "http://127.0.0.1:1/model.gguf"})}
    project.apply()
    assert {request.path for request in proxy.requests} == {"http://127.0.0.1:1/model.gguf"}


def test_a_file_name_cannot_leave_the_store(lab, project, host):
    lab.hub.publish("lab/escape", {"m.gguf": weights.gguf(), "a/../../../.profile": "x"})
    project.services = {"chat": standin_service(model={"hub": "lab/escape"})}
    assert "outside the store" in project.apply(code=1).stderr


@pytest.mark.long
def test_shared_files_are_fetched_once_and_many_cost_no_more_commands(lab, project, host):
    shared = model(size=2 << 20)
    counts = []
    for revision, extra in (("one", 1), ("two", 300)):
        small = {f"part-{number}.txt": f"{revision} {number}" for number in range(extra)}
        lab.hub.publish("lab/revisions", {"m.gguf": shared, **small}, branch=revision)
        source = {"hub": "lab/revisions", "revision": revision, "include": "*"}
        project.services = {"chat": standin_service(files={"/models/all": source})}
        before = host.ssh_commands()
        project.apply()
        counts.append(host.ssh_commands() - before)
    assert counts[1] <= counts[0] and len(standin(host)["files"]) == 301
    digest = hashlib.sha256(shared).hexdigest()
    assert sum(request.bytes_sent for request in lab.hub.requests if digest in request.path) < len(shared) * 1.5
    assert host.run(f"stat -c %h {STORE}/blobs/sha256-{digest}").stdout == "3\n"


@pytest.mark.parametrize("place", ["reuse", pytest.param("hub cache", marks=pytest.mark.long)])
def test_weights_on_the_host_are_used_where_they_are(lab, project, host, place):
    content = model(seed=len(place), size=8 << 20)
    digest = hashlib.sha256(content).hexdigest()
    # Under /home, as a lab host's root file system ignores a sync, and unsynced pages stay in the cache.
    path = (
        "/home/models/Some Model/renamed.gguf"
        if place == "reuse"
        else f"/home/op/.cache/huggingface/hub/models--a--b/blobs/{digest}"
    )
    host.write(path, content, mode=0o664, user="root" if place == "reuse" else "op")
    host.write("/home/models/m.gguf", model(seed=99, size=8 << 20), user="root")
    host.run(f"sync '{path}'; dd if='{path}' iflag=nocache count=0")
    host.write("read_half.py", READ_HALF, user="root")
    host.write("resident.py", RESIDENT, user="root")
    host.run(f"python3 read_half.py '{path}'", "root")
    looks, resident = f"stat -c '%a %h %Y %Z' '{path}'", f"python3 resident.py '{path}'"
    before = host.run(looks, "root").stdout
    lab.hub.publish("lab/nearby", {"m.gguf": content})
    project.services = {"chat": standin_service(model={"hub": "lab/nearby", "reuse": ["/home/models"]})}

    assert "hash 8.0 MiB" in project.apply().stdout

    assert host.run(looks, "root").stdout == before
    # The file was neither pulled into the page cache nor dropped from it. Some kernels take idle pages by themselves.
    assert 0 < int(host.run(resident, "root").stdout) * 4096 < 0.6 * len(content)
    assert served_hash(host) == digest
    assert not any(digest in request.path for request in lab.hub.requests)
    assert host.run(f"find {STORE} -type f -size +1M").stdout == ""
    project.check()

    host.run(f"rm '{path}'", "root")
    assert project.kinds(code=3) == {"model-missing"}
    container = container_id(host)
    project.apply()
    project.check()
    assert container_id(host) == container


@pytest.mark.long
def test_a_rootful_service_finds_the_ssh_users_hub_cache(lab, project, host):
    content = model(seed=7, size=2 << 20)
    digest = hashlib.sha256(content).hexdigest()
    host.write(f".cache/huggingface/hub/models--a--b/blobs/{digest}", content)
    lab.hub.publish("lab/cached", {"m.gguf": content})
    project.settings = {"rootful": True}
    project.services = {"chat": standin_service(model={"hub": "lab/cached"})}
    assert "is used where it is" in project.apply().stderr
    assert not any(digest in request.path for request in lab.hub.requests)
