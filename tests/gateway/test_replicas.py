"""How real HAProxy, with Hostler's files, chooses among replicas, waits for one, and reloads."""

import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from driving import wait_until
from driving.loopback_gateway import CHAT, Reply
from hostler.shared.gateway_terms import LEASE_SECONDS

REQUEST = {"model": "chat"}
SYSTEM = {"role": "system", "content": "Be brief. " * 2000}


def turn(user, number):
    messages = [SYSTEM, {"role": "user", "content": f"I am user {user}."}]
    messages += [{"role": role, "content": f"Turn {each}"} for each in range(number) for role in ("assistant", "user")]
    return {"messages": messages, "model": "chat"}


def three(gateway):
    sites = [gateway.site(name, "chat") for name in ("a", "b", "c")]
    gateway.load()
    return sites


def test_a_conversation_stays_put_and_users_of_one_system_prompt_spread(gateway):
    three(gateway)
    homes = {user: gateway.answerer(turn(user, 0)) for user in range(90)}
    assert min(Counter(homes.values()).values()) > 15 and len(set(homes.values())) == 3
    gateway.load()  # What it remembers is gone, as on another gateway.
    assert all(gateway.answerer(turn(user, user % 4 + 1)) == home for user, home in homes.items())

    for user in range(10):
        text = f"I am user {user}."
        marked = [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]
        forms = {
            "/v1/messages": {"system": "s", "messages": [{"role": "user", "content": marked}]},
            "/v1/responses": {"input": text},
            "/v1/responses?": {"input": [{"role": "user", "content": [{"type": "input_text", "text": text}]}]},
        }
        assert {gateway.answerer({**body, **REQUEST}, path) for path, body in forms.items()} == {homes[user]}
    assert len({gateway.answerer({**turn(user, 0), "prompt_cache_key": "k"}) for user in range(10)}) == 1
    assert len({gateway.answerer({**REQUEST, "input": "same"}, "/v1/embeddings") for _ in range(6)}) == 3


def test_a_conversation_leaves_an_overloaded_replica_and_stays_with_its_new_cache(gateway):
    sites = three(gateway)
    home = next(site for site in sites if site.name == gateway.answerer(turn(1, 0)))
    streams = []
    while len(streams) < 4:
        assert gateway.answerer(turn(1, 1)) == home.name
        wait_until(lambda: sum(each["in_flight"] for each in gateway.status()["replicas"]) == len(streams))
        streams.append(gateway.send(f"{CHAT}?pause", turn(1, 1)).getresponse())
    assert (moved_to := gateway.answerer(turn(1, 2))) != home.name
    home.engine.go_on.set()
    assert {each.read() for each in streams} == {b"first\nlast\n"}
    assert gateway.answerer(turn(1, 3)) == moved_to


def test_a_dead_replica_is_skipped_at_once_and_is_not_used_while_it_loads(gateway):
    dead, _ = gateway.site("dead", "chat", key="one key"), gateway.site("alive", "chat", key="another")
    gateway.load()
    dead.engine.stop()
    assert {gateway.answerer(turn(user, 0)) for user in range(20)} == {"alive"}
    dead.engine.is_loading = True
    dead.engine.start()
    gateway.await_state(dead, "loading")
    assert {gateway.answerer(REQUEST) for _ in range(6)} == {"alive"}
    dead.engine.is_loading = False
    gateway.await_state(dead, "ready")
    assert {gateway.answerer(REQUEST) for _ in range(6)} == {"alive", "dead"}
    assert 'hostler_gateway_requests_total{key="alice",model="chat",status="200"} 32\n' in str(
        gateway.ask("/metrics").body, "ascii"
    )


def test_a_replica_that_dies_is_found_out_with_no_request(gateway):
    site = gateway.site("one", "chat")
    gateway.load()
    site.engine.stop()
    gateway.await_state(site, "silent")


@pytest.mark.long
def test_a_replica_that_hangs_with_requests_gets_no_more(gateway):
    hung, _ = gateway.site("hung", "chat"), gateway.site("alive", "chat")
    gateway.load()
    hung.engine.hangs = True
    waiting = [gateway.send(CHAT, REQUEST) for _ in range(2)]
    gateway.await_state(hung, "silent")
    assert {gateway.answerer(turn(user, 0)) for user in range(20)} == {"alive"}
    hung.engine.go_on.set()
    assert [each.getresponse().status for each in waiting] == [200, 200]
    gateway.await_state(hung, "ready")


def test_a_host_that_falls_silent_gets_nothing_once_its_lease_is_over(gateway):
    silent, _ = gateway.site("silent", "chat"), gateway.site("other", "chat")
    gateway.load()
    silent.loops[-1].send_signal(signal.SIGSTOP)
    time.sleep(LEASE_SECONDS)
    assert {gateway.answerer(REQUEST) for _ in range(6)} == {"other"}
    silent.loops[-1].send_signal(signal.SIGCONT)
    gateway.await_state(silent, "ready")


def test_requests_wait_for_a_lone_replica_through_a_reload_and_meet_its_new_key_and_port(gateway):
    site = gateway.site("lone", "chat", key="old")
    gateway.hold = 120
    gateway.load()
    site.take_out()
    gateway.await_state(site, "out")
    with ThreadPoolExecutor() as pool:
        waiting = [pool.submit(gateway.answerer, REQUEST) for _ in range(3)]
        wait_until(lambda: gateway.status()["held"] == 3, 30)
        site.keys = ["new", "old"]
        gateway.load()
        wait_until(lambda: gateway.status()["held"] == 3, 30)

        site.engine.stop()
        site.engine.port, site.engine.key = 0, "new"
        site.engine.start()
        site.publish(["chat"])
        site.put_back()
        assert [each.result() for each in waiting] == ["lone"] * 3

    site.engine.key = "old"  # As after a rollback.
    gateway.load()
    assert gateway.answerer(REQUEST) == "lone"


def test_a_held_request_whose_client_has_left_keeps_no_engine_busy(gateway):
    site = gateway.site("lone", "chat")
    gateway.hold = 120
    site.take_out()
    gateway.load()
    impatient = gateway.send(f"{CHAT}?pause-silently", REQUEST)
    wait_until(lambda: gateway.status()["held"], 30)
    impatient.close()
    site.put_back()
    gateway.await_state(site, "ready")
    wait_until(lambda: not gateway.status()["held"], 30)
    wait_until(lambda: not gateway.status()["replicas"][0]["in_flight"], 30)


def test_a_replica_gets_only_the_names_that_it_serves_now(gateway):
    _, behind = gateway.site("ahead", "new"), gateway.site("behind", "new")
    behind.publish(["old"])
    gateway.load()
    assert {gateway.answerer({"model": "new"}) for _ in range(4)} == {"ahead"}
    assert gateway.answerer({"model": "old"}) == "behind"


def test_reloads_cut_no_stream_and_fail_no_request_and_a_revoked_key_ends_at_once(gateway):
    engine = gateway.site("one", "chat").engine
    gateway.keys["bob"] = "bobs-key"
    gateway.load()
    stream = gateway.send(f"{CHAT}?pause", REQUEST)
    response = stream.getresponse()
    kept = gateway.connect()
    assert gateway.ask(CHAT, REQUEST, key="bobs-key", connection=kept).status == 200
    done, own = threading.Event(), gateway.connect()

    def keep_asking(connection):
        statuses = set()
        while not done.is_set():
            statuses.add(gateway.ask(CHAT, REQUEST, **({"connection": connection} if connection else {})).status)
        return statuses

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(keep_asking, connection) for connection in (None, own)]
        try:
            del gateway.keys["bob"]
            for _ in range(4):
                gateway.load()
        finally:
            done.set()
        assert [each.result() for each in clients] == [{200}, {200}]
    assert Reply(gateway.send(CHAT, REQUEST, key="bobs-key", connection=kept).getresponse()).status == 401
    engine.go_on.set()
    assert response.read() == b"first\nlast\n"
    for connection in (stream, own, kept):
        connection.close()
    wait_until(lambda: len(gateway.workers()) == 1, 30, "the old processes to end")
