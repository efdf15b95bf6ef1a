"""Waits for the other nodes of the group, and ends the engine when one is lost, so that all start again."""

import contextlib
import os
import select
import signal
import socket
import sys
import time

SILENCE_SECONDS = 15


def gather(head: tuple[str, int], edition: bytes, workers: list[str]) -> dict[socket.socket, str]:
    found: dict[str, socket.socket] = {}
    with socket.create_server(head) as listener:
        while len(found) < len(workers):
            link = listener.accept()[0]
            link.settimeout(5)
            with contextlib.suppress(OSError):
                greeting, _, name = link.recv(512).partition(b" ")
                if greeting == edition:
                    found[name.decode()] = link
    return {link: name for name, link in found.items()}


def join(head: tuple[str, int], greeting: bytes) -> socket.socket:
    while True:
        with contextlib.suppress(OSError):
            link = socket.create_connection(head, SILENCE_SECONDS)
            link.sendall(greeting)
            if link.recv(1):
                return link
        time.sleep(1)


def first_lost(links: dict[socket.socket, str]) -> str:
    heard = dict.fromkeys(links, time.monotonic())
    while True:
        for link, name in links.items():
            try:
                link.sendall(b".")
                if select.select([link], [], [], 0)[0]:
                    heard[link] = time.monotonic() if link.recv(4096) else 0
            except OSError:
                return name
            if not heard[link] or time.monotonic() - heard[link] > SILENCE_SECONDS:
                return name
        time.sleep(1)


def main(address: str, port: str, edition: str, rank: str, *hosts: str) -> None:
    head, engine = (address, int(port)), os.getppid()  # The calling shell becomes the engine.
    print("hostler: waiting for the other nodes", flush=True)
    if rank == "0":
        links = gather(head, edition.encode(), list(hosts[1:]))
    else:
        links = {join(head, f"{edition} {hosts[int(rank)]}".encode()): hosts[0]}
    if os.fork() == 0:
        print(f"hostler: lost the node {first_lost(links)}, so this one ends too", flush=True)
        for link in links:
            link.close()
        os.kill(engine, signal.SIGTERM)
        time.sleep(10)  # An engine that waits for a dead node may not heed that.
        os.kill(engine, signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
