import threading
from concurrent.futures import ThreadPoolExecutor

from tests.scripted import Call, Reply

KEY = {"Idempotency-Key": "one"}


def test_a_repeated_post_gets_the_first_response_also_after_a_restart(server, provider, stream):
    provider.script(Reply("Looking.", [Call("weather")], chunk=2))
    first = server.ask("hi", stream=stream, headers=KEY)
    server.restart()
    again = server.ask("hi", stream=stream, headers=KEY)
    assert (again, again.session) == (first, first.session)
    assert len(provider.requests) == 1


def test_copies_that_arrive_together_run_once(server, provider, stream):
    root, gate = server.ask("root"), threading.Event()
    provider.script(Reply("once", gate=gate))
    with ThreadPoolExecutor() as pool:
        copies = [pool.submit(server.ask, "hi", root, stream=stream, headers=KEY) for _ in range(4)]
        provider.wait_for_requests(2)
        gate.set()
    assert {(copy.result()["id"], copy.result().text) for copy in copies} == {
        (copies[0].result()["id"], "once")
    }
    assert (len(provider.requests), server.stored()["sessions"]) == (2, 1)


def test_a_key_with_another_body_is_a_conflict(server):
    server.ask("one", headers=KEY)
    reply = server.post(KEY, input="two", stream=False)
    assert (reply.status_code, reply.json()["error"]["code"]) == (409, "idempotency_key_reused")
    assert reply.headers["x-should-retry"] == "false"
