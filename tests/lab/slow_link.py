"""Delays every packet to and from one host, so that TCP behaves as on a long link. This kernel has no netem."""

import fcntl
import os
import select
import struct
import threading
import time
from collections import deque
from contextlib import ExitStack, contextmanager

from lab.janitor import remove_link, side_bridge
from lab.machine import run

_TUNSETIFF, _TAP_WITHOUT_HEADER = 0x400454CA, 0x1002


@contextmanager
def slowed(lab, host, round_trip):
    """The host moves to a bridge of its own, which two taps join to the lab's. One host of a lab at a time."""
    bridge, done = side_bridge(lab.name), threading.Event()
    with ExitStack() as cleanup:
        run("ip", "link", "add", bridge, "type", "bridge")
        cleanup.callback(remove_link, bridge)
        run("ip", "link", "set", bridge, "arp", "off", "up")  # Else the machine would answer there, with no delay.
        taps = [_tap(f"{each}t", each, cleanup) for each in (lab.name, bridge)]
        relay = threading.Thread(target=_relay, args=(taps, round_trip / 2, done))
        relay.start()
        cleanup.callback(relay.join)
        cleanup.callback(done.set)
        host.plug_into(bridge)
        cleanup.callback(host.restore_link)
        yield


def _tap(name, bridge, cleanup):
    tap = os.open("/dev/net/tun", os.O_RDWR)
    cleanup.callback(os.close, tap)
    fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _TAP_WITHOUT_HEADER))
    run("ip", "link", "set", name, "master", bridge, "up")
    return tap


def _relay(taps, delay, done):
    under_way = deque()
    while not done.is_set():
        wait = max(under_way[0][0] - time.monotonic(), 0) if under_way else 0.1
        for tap in select.select(taps, [], [], wait)[0]:
            under_way.append((time.monotonic() + delay, taps[1 - taps.index(tap)], os.read(tap, 1 << 16)))
        while under_way and under_way[0][0] <= time.monotonic():
            os.write(*under_way.popleft()[1:])
