import socket

import pytest

from hostler.agent.switch import port_check
from hostler.shared.failure import Failure


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def require_free(monkeypatch, port, ports_of_the_old_unit):
    monkeypatch.setattr(port_check, "_ports_of", lambda unit, container: ports_of_the_old_unit() or {})
    server = {"unit": "chat.service", "checks": {"address": "127.0.0.1", "port": port}}
    port_check.require_free(server, {"chat.service": "chat"})


def test_a_port_is_taken_unless_a_unit_that_is_stopped_first_has_it(monkeypatch, listener):
    port = listener.getsockname()[1]
    require_free(monkeypatch, port, lambda: {port: "127.0.0.1"})
    with pytest.raises(Failure, match=f"cannot listen on 127.0.0.1 port {port}: Address already in use"):
        require_free(monkeypatch, port, lambda: {port + 1: "127.0.0.1"})


def test_a_holder_that_dies_before_it_is_identified_is_no_obstacle(monkeypatch, listener):
    require_free(monkeypatch, listener.getsockname()[1], listener.close)
    assert listener.fileno() == -1
