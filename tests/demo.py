"""`make demo`: deploy real llama.cpp to a lab host with the plain pyinfra command, and ask it a question."""

import multiprocessing
import signal
import subprocess
import sys
import time

import yaml

from driving import Project, answer
from driving.main_job import llamacpp_service
from driving.project import BIN, INVENTORY
from driving.servers import QUESTION
from lab import Lab, LabError, models, why_unavailable
from lab.cache import cache_root
from lab.real_engines import llamacpp

STARTED = time.monotonic()


def say(text):
    print(f"==> [{time.monotonic() - STARTED:3.0f} s] {text}", flush=True)


def fill(cache):
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends this process, without a traceback.
    try:
        cache()
    except Exception as error:
        sys.exit(str(error))


def fill_caches():
    """In processes, as Ctrl-C could not end a thread in the middle of a download."""
    workers = [
        multiprocessing.Process(target=fill, args=[cache], daemon=True)
        for cache in (llamacpp.archive, models.gguf_path)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if any(worker.exitcode for worker in workers):
        raise LabError("The demo could not fetch what it needs. Run `make demo` again to keep what did arrive.")


def deploy(lab, host):
    config = yaml.safe_dump({"services": {"chat": llamacpp_service(lab, host)}}, sort_keys=False)
    project = Project(lab.folder / "project", lab.env())
    project.use(host)
    project.write("group_data/all.yaml", config)
    say(f"group_data/all.yaml (the lab answers for the git URL and the Hub, with llama.cpp prebuilt):\n\n{config}")

    arguments = [INVENTORY, "deploy.py", "-y"]
    say(f"pyinfra {' '.join(arguments)}")
    if code := subprocess.run([BIN / "pyinfra", *arguments], cwd=project.folder, env=project.env).returncode:
        raise LabError(f"pyinfra exited with {code}.")


def demonstrate():
    if reason := why_unavailable():
        raise LabError(reason)
    say(f"Fetching into {cache_root()}, unless already there: Debian 13, llama.cpp and {models.REPO}")
    fill_caches()
    with Lab() as lab:
        say("Booting a lab host with sshd, systemd and podman")
        host = lab.host("demo", images=False)
        deploy(lab, host)
        say(f"Asking: {QUESTION['messages'][0]['content']}")
        if (reply := answer(host)) is None:
            raise LabError("The server did not answer.")
        say(f"The model answers: {reply}")
    say(f"The host is removed. Only the downloads in {cache_root()} are kept, for the next run.")


def main():
    try:
        demonstrate()
    except LabError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        say("Interrupted. No lab host is left.")
        sys.exit(130)


if __name__ == "__main__":
    main()
