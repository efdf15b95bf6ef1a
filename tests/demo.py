"""`make demo`: deploy real llama.cpp to a lab host, ask it a question, and make a good change and a bad one while
clients stream through its gateway."""

import multiprocessing
import signal
import subprocess
import sys
import time

import yaml

from driving import Project, answer
from driving.gateways import CLIENT_KEY, gateway
from driving.main_job import llamacpp_service
from driving.project import BIN, INVENTORY
from driving.servers import QUESTION
from driving.streams import Streams, from_real_engine
from lab import Lab, LabError, models, why_unavailable
from lab.cache import cache_root
from lab.real_engines import haproxy, llamacpp

STARTED = time.monotonic()
CLIENTS = 2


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
        for cache in (llamacpp.archive, haproxy.archive, models.gguf_path)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if any(worker.exitcode for worker in workers):
        raise LabError("The demo could not fetch what it needs. Run `make demo` again to keep what did arrive.")


def deploy(project, config, command="hostler apply -y", expected=0):
    project.write("group_data/all.yaml", yaml.safe_dump(config, sort_keys=False))
    say(f"$ {command}")
    program, *arguments = command.split()
    code = subprocess.run([BIN / program, *arguments], cwd=project.folder, env=project.env).returncode
    if code != expected:
        raise LabError(f"{program} exited with {code}, not {expected}.")


def change_under_clients(project, config, host):
    url, flags = f"http://{host.address}:4000/v1", config["services"]["chat"]["args"]
    say(f"Starting {CLIENTS} clients with no retries, at {url}. That gateway holds requests in a restart")
    with Streams(from_real_engine(url, CLIENT_KEY, "chat"), CLIENTS) as clients:
        clients.await_more()
        say(f"Changing ctx-size from {flags['ctx-size']} to 1024, which restarts the only server")
        flags["ctx-size"] = 1024
        say("This time through pyinfra, which Hostler is built on. It makes the same apply")
        deploy(project, config, f"pyinfra {INVENTORY} deploy.py -y")
        clients.await_more()
        say("Now a bad change: a chat template of another model. The server will start, and talk nonsense")
        flags["chat-template"] = "llama2"
        deploy(project, config, expected=1)
        say(f"The previous server is back, and answers: {answer(host)}")
        clients.await_more()
    whole, total = clients.tally["whole"], clients.tally.total()
    if whole < total:
        raise LabError(f"Not every stream was whole: {dict(clients.tally)}")
    say(f"{whole} of {total} streams were whole: none failed or was cut. The slowest took {clients.slowest:.0f} s.")


def demonstrate():
    if reason := why_unavailable():
        raise LabError(reason)
    say(f"Fetching into {cache_root()}, unless already there: Debian 13, HAProxy, llama.cpp and {models.REPO}")
    fill_caches()
    with Lab() as lab:
        say("Booting a lab host with sshd, systemd and podman")
        host = lab.host("demo", images=False)
        project = Project(lab.folder / "project", lab.env())
        project.use(host)
        config = {"gateway": gateway(project, host), "services": {"chat": llamacpp_service(lab, host)}}
        shown = yaml.safe_dump(config, sort_keys=False)
        say(f"group_data/all.yaml (the lab answers for the git URL and the Hub, with llama.cpp prebuilt):\n\n{shown}")
        deploy(project, config)
        say(f"Asking: {QUESTION['messages'][0]['content']}")
        if (reply := answer(host)) is None:
            raise LabError("The server did not answer.")
        say(f"The model answers: {reply}")
        change_under_clients(project, config, host)
    say(f"The host is removed. Only the downloads in {cache_root()} are kept, for the next run.")
    say('For a host that stays, see "On your own host" in README.md.')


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
