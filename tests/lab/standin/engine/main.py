"""The stand-in's life: load, listen, and die when told to."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

from . import faults
from .options import USAGE, Options
from .server import Server


def main(kind):
    options = Options(kind, sys.argv[1:])
    if kind == "lucebox" and (flag := options.unknown_to_lucebox()):
        print(f"[server] unknown option: {flag}", file=sys.stderr)
        show_usage(kind)
    if options.help:
        show_usage(kind)
    signal.signal(signal.SIGTERM, faults.on_sigterm)
    print(f"stand-in {kind}: loading {options.model}", flush=True)
    for path in options.missing_files():
        faults.die(f"failed to open GGUF file '{path}'" if path.endswith(".gguf") else f"No such file: '{path}'")
    silent = options.headless or faults.current() == "never-listen"
    # llama.cpp answers 503 while it loads; the others keep their port closed.
    server = listen(options, loading=True) if kind == "llamacpp" and not silent else None
    time.sleep(faults.seconds("LOAD_SECONDS"))
    while not Path(os.environ.get("STANDIN_LOADS_UNTIL", "/")).exists():
        time.sleep(0.1)
    if faults.current() == "crash":
        faults.die()
    faults.use_gpus()
    if not silent:
        (server or listen(options, loading=False)).loading = False
        print(f"stand-in {kind}: listening on {options.host}:{options.port}", flush=True)
    faults.await_late_death()


def show_usage(kind):
    stream, status = (sys.stderr, 2) if kind == "lucebox" else (sys.stdout, 0)
    stream.write(USAGE)
    sys.exit(status)


def listen(options, loading):
    try:
        server = Server(options, loading)
    except OSError as error:
        faults.die(f"bind({options.host}:{options.port}) failed: {error.strerror}")
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
