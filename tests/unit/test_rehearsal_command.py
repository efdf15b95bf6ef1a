"""From the service that Quadlet generates to the options that a rehearsal runs with."""

import pytest

from hostler.agent.rehearsal import podman_options, service_file
from hostler.agent.state import layout
from hostler.shared.failure import Failure

ORDER = {"tag": "localhost/engine:1", "scratch": ["/hostler/cache"], "expects_more": False}
END = "localhost/engine:1 /hostler/entrypoint.sh"


def read(options, more=""):
    text = f"[X-Container]\nEnvironment=NOT=this\n[Service]\n{more}\nExecStart=/usr/bin/podman {options} {END}\n"
    return service_file.read("chat", text)


def split(options, **order):
    return podman_options.split(read(f"run {options}").argv, {**ORDER, **order}, "/script", "kept".__eq__)


@pytest.mark.parametrize(
    "options",
    [
        # As Quadlet 4.9 and 5 begin.
        "--name=chat --cidfile=%t/%N.cid --replace --rm --cgroups=split --sdnotify=conmon -d",
        "--name chat --cidfile=%t/%N.cid --replace --rm --cgroups=split --sdnotify=conmon -d --label a=1",
        "-dit -l a=b -lc=d --rmi --log-driver passthrough --cgroups=split --pod-id-file %t/p.pod-id --requires db",
    ],
)
def test_nothing_that_names_the_service_is_kept(options):
    assert split(options)[1:3] == (["--cgroups=split"], [])


def test_what_leads_out_is_set_apart():
    outward = "--publish 127.0.0.1:1:1 -p2:2 -P --network=host --dns-search a --device=/dev/kfd --gpus all --privileged"
    command = split(f"--ipc host {outward} --pid container:db --health-cmd true --shm-size 1g -e A=b")
    assert command.harmless == ["--ipc=host", "--shm-size", "1g", "-e", "A=b"]
    assert len(command.outward) == 10


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("-v /a:/b", "--volume=/a:/b:ro"),
        ("-v/a:/b:rw,Z,U,nosuid", "--volume=/a:/b:nosuid,ro"),
        ("--volume=/a:/b:O,upperdir=/u,workdir=/w", "--volume=/a:/b:ro"),
        ("-v /a:/b:typo", "--volume=/a:/b:typo,ro"),
        ("-v /anonymous", "--volume=/anonymous"),
        ("-v kept:/b", "--volume=kept:/b:nocopy,ro"),
        ("-v unmade:/b", "--tmpfs=/b"),
        ("-v kept:/hostler/cache", "--tmpfs=/hostler/cache"),
        ("-v /store/entrypoint.sh:/hostler/entrypoint.sh:ro", "--volume=/script:/hostler/entrypoint.sh:ro"),
        ("-v /dev/dri:/dev/dri", ""),
        ("-v /dev:/dev", ""),
        ("--mount type=bind,src=/a,dst=/b,relabel=shared,ro=false", "--mount=type=bind,src=/a,dst=/b,ro"),
        (r'"--mount=type=bind,\"source=/a,\x20b\",target=/c"', '--mount=type=bind,"source=/a, b",target=/c,ro'),
        ("--mount type=volume,source=kept,target=/b", "--volume=kept:/b:nocopy,ro"),
        ("--mount type=tmpfs,target=/b", "--mount=type=tmpfs,target=/b"),
        ("--secret hostler.chat.KEY.1,type=env,target=KEY", "--env=KEY=hostler-placeholder"),
    ],
)
def test_mounts_are_read_only_and_secrets_stay_out(given, kept):
    command = split(given)
    assert (command.harmless, command.outward) == ([kept] if kept else [], [])


def test_a_missing_source_is_left_out_only_if_it_is_to_come():
    assert split("-v /no/such:/a -v /:/b", expects_more=True).harmless == ["--volume=/:/b:ro"]


def test_it_is_read_as_systemd_reads_it():
    more = 'Environment=PODMAN_SYSTEMD_UNIT=%n "A=%N b"\nEnvironmentFile=-%h/env\nNice=5'
    start = read(r"""--module=m run -e "A=é\x20\"b\"\\" -e 'B=$$5 100%%' -e "" -v %h:/h""", more)
    assert start.argv[1:-2] == [
        *("--module=m", "run", "-e", 'A=é "b"\\', "-e", "B=$$5 100%", "-e", "", "-v", f"{layout.HOME}:/h")
    ]
    assert start.surroundings == ["--setenv=A=chat b", f"--property=EnvironmentFile=-{layout.HOME}/env"]


@pytest.mark.parametrize("options", ["$OPTIONS", "-v ${DATA}:/data", "-v %b:/boot"])
def test_what_only_systemd_can_fill_in_is_not_rehearsed(options):
    with pytest.raises(Failure, match="only systemd fills in"):
        split(options)
