"""What a host would report."""

GIB = 1 << 30


def amd(index=0, **overrides):
    """One of frank's R9700s."""
    return {
        "backend": "rocm",
        "index": index,
        "pci": f"0000:{index + 3:02x}:00.0",
        "uuid": f"GPU-{0xA0 + index:016x}",
        "target": "gfx1201",
        "vram": int(31.86 * GIB),
        "integrated": False,
        "device": f"/dev/dri/renderD{128 + index}",
        **overrides,
    }


def nvidia(index=0, **overrides):
    """An H100."""
    uuid = f"GPU-{index:08x}-aaaa-bbbb-cccc-dddddddddddd"
    return {
        "backend": "cuda",
        "index": index,
        "pci": f"0000:{index + 0x41:02x}:00.0",
        "uuid": uuid,
        "target": "9.0",
        "vram": 80 * GIB,
        "integrated": False,
        "device": f"nvidia.com/gpu={uuid}",
        **overrides,
    }


def service_status(**overrides):
    """A service that the host has never had."""
    unknown = ["record", "release", "unit_file", "entrypoint_file", "unit", "container", "answers", "uptime"]
    unknown += ["other_account", "prepared", "watchdog"]
    blank = {"foreign": [], "reloaded": True, "crashes": 0, "genuine": False, "stalled": False, "other_scope": None}
    return {**dict.fromkeys(unknown), **blank, "is_overdue": False, **overrides}


def watchdog(**overrides):
    """One that has just found its server well."""
    times = {"seconds_since_look": 1, "restarted_at": None, "seconds_since_restart": None}
    return {"every": 60, "failures": 3, "state": "ok", "detail": "", "misses": 0, "restarts": 0, **times, **overrides}


def tree_status(**overrides):
    """Files that are staged and whole."""
    return {"problems": {}, "fingerprint": "0", "borrowed": [], "partly_fetched": 0, **overrides}


def file_problem(kind, **overrides):
    return {"kind": kind, "size": None, "stored": False, "nearby": None, **overrides}


def snapshot(rootful=False, **overrides):
    """A host that is set up, and has no GPU and nothing deployed."""
    return {
        "user": "root" if rootful else "ops",
        "login": "ops",
        "is_asleep": False,
        "home": "/root" if rootful else "/home/ops",
        "rootful": rootful,
        "set_up": True,
        "store": "/var/lib/hostler" if rootful else "/home/ops/.local/share/hostler",
        "store_status": {"missing": None, "taken": None, "sharers": []},
        "quadlet_folder": "/etc/containers/systemd" if rootful else "/home/ops/.config/containers/systemd",
        "podman": {"version": "5.4.2", "stamp": "1", "quadlet": True},
        "generator_mask": None,
        "missing_init": None,
        "id_problem": None,
        "installer_problem": None,
        "pasta": not rootful,
        "wsl": False,
        "git": True,
        "linger": True,
        "selinux": False,
        "counts_threads": True,
        "ram_available": 200 * GIB,
        "default_route": True,
        "machine": {
            "architecture": "x86_64",
            "cpu_features": ["avx2"],
            "cores": 16,
            "ram": 246 * GIB,
            "store_free": 900 * GIB,
            "interfaces": {"eth0": "192.0.2.10/24"},
            "rdma": False,
        },
        "preflight_facts": {},
        "gpus": [],
        "gpu_error": None,
        "cdi_problem": None,
        "cdi_folders": [],
        "naming_key": "11" * 32,
        "images": {},
        "local_images": {},
        "login_images": {},
        "trees": {},
        "paths": {},
        "secrets": {},
        "services": {},
        "replaced": {},
        "docker": None,
        "rotation": None,
        "watching": None,
        "holder": None,
        "unfinished": False,
        "unreported": [],
        **overrides,
    }
