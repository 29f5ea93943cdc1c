"""Chains of responses: what the model is sent, what is stored, and where a chain forks."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.scripted import Call, Failure, Reply
from tests.support.helpers import WEATHER, contents, eventually, image, png, user
from tests.support.native import Session


def test_a_chain_through_the_sdk(server, provider):
    provider.script(Reply("Hello, Ada."), Reply("You are Ada.", chunk=3))
    first = server.sdk.responses.create(input="I am Ada.")
    with server.sdk.responses.stream(
        model="scripted", input="Who am I?", previous_response_id=first.id
    ) as stream:
        second = stream.get_final_response()
    assert (first.output_text, second.output_text) == ("Hello, Ada.", "You are Ada.")
    assert second.previous_response_id == first.id
    assert contents(provider.requests[-1]) == ["I am Ada.", "Hello, Ada.", "Who am I?"]
    assert server.sdk.responses.retrieve(first.id) == first


def test_streamed_and_plain_give_and_store_the_same(server, provider):
    reply = Reply(
        "Let me look.", [Call("weather", {"city": "Oslo"}), Call("weather")], reasoning="Hm.", chunk=2
    )
    provider.script(reply, reply)
    plain, streamed = (
        server.ask("Hi", stream=stream, tools=[WEATHER], metadata={"a": "b"}) for stream in (False, True)
    )

    def without_ids(response):
        output = [item | {"id": None, "call_id": None} for item in response["output"]]
        return response | {"id": None, "created_at": None, "completed_at": None, "output": output}

    assert provider.requests[0].raw == provider.requests[1].raw
    assert without_ids(plain) == without_ids(streamed)
    assert [item["type"] for item in plain["output"]] == [
        "reasoning",
        "message",
        "function_call",
        "function_call",
    ]
    for response in (plain, streamed):
        assert server.get(f"/v1/responses/{response['id']}") == response


def test_instructions_are_not_inherited(server, provider):
    first = server.ask("one", instructions="Be brief.")
    second = server.ask("two", first)
    assert [request.system for request in provider.requests] == ["Be brief.", ""]
    assert (first["instructions"], second["instructions"]) == ("Be brief.", None)


def test_each_request_extends_the_last_byte_for_byte_also_across_a_restart(server, provider):
    provider.script(Reply("a", reasoning="why"), Reply(calls=[Call("weather")]), Reply("b"))
    provider.rules = "deepseek"
    settings = {"model": "deepseek-chat", "instructions": "Be brief.", "tools": [WEATHER]}
    last = server.ask("two", server.ask([user([image(png())])], **settings), **settings)
    last = server.ask(last.outputs("rain"), last, **settings)
    server.restart()
    server.ask([{"role": "developer", "content": "A new rule."}, user("four")], last, **settings)
    for earlier, later in zip(provider.requests, provider.requests[1:], strict=False):
        assert later.raw.startswith(earlier.raw.removesuffix(b"]}"))


def test_a_chain_stores_each_turn_once(server, provider, stream):
    last = None
    for turn in range(10):
        last = server.ask(f"word{turn}", last, stream=stream)
        assert len(last["output"]) == 1
    assert server.stored() == {"sessions": 1, "runs": 10, "entries": 20, "ledger": 10}
    assert len(provider.requests[-1].messages) == 19


def test_history_sent_again_beside_the_id_is_matched_by_id(server, provider):
    provider.script(Reply(calls=[Call("weather")]))
    history, last = [], None
    for turn in range(4):
        history += last.outputs("rain") if last and last.calls else [user(f"word{turn}")]
        last = server.ask(history, last, tools=[WEATHER])
        history += last["output"]
    assert contents(provider.requests[-1]) == ["word0", "", "rain", "ok", "word2", "ok", "word3"]


def test_the_same_words_said_twice_are_kept_twice(server, provider):
    first = server.ask("yes")
    server.ask([user("yes"), {"role": "assistant", "content": "ok"}, user("yes")], first)
    assert contents(provider.requests[-1]) == ["yes", "ok", "yes", "ok", "yes"]


def test_continuing_from_the_middle_forks_and_disturbs_neither_branch(server, provider):
    root = server.ask("root")
    left = server.ask("left", root)
    right = server.ask("right", root)
    assert left.session == root.session != right.session
    assert server.stored()["entries"] == 6
    for branch, name in ((left, "left"), (right, "right")):
        assert server.ask("more", branch).session == branch.session
        assert contents(provider.requests[-1]) == ["root", "ok", name, "ok", "more"]


def test_of_two_requests_at_one_head_the_first_keeps_the_session(server, provider, stream):
    root, gate = server.ask("root"), threading.Event()
    provider.script(Reply("slow", gate=gate), Reply("fast"))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(server.ask, "first", root, stream=stream)
        provider.wait_for_requests(2)
        second = server.ask("second", root, stream=stream)
        gate.set()
    assert first.result().session == root.session != second.session
    server.ask("next", first.result())
    assert contents(provider.requests[-1]) == ["root", "ok", "first", "slow", "next"]


def test_many_requests_at_one_head_lose_nothing(server, provider):
    root = server.ask("root")
    with ThreadPoolExecutor(16) as pool:
        branches = list(pool.map(lambda n: server.ask(f"branch {n}", root), range(16)))
    assert len({branch.session for branch in branches}) == 16
    for number, branch in enumerate(branches):
        server.ask("next", branch)
        assert contents(provider.requests[-1]) == ["root", "ok", f"branch {number}", "ok", "next"]


@pytest.mark.parametrize(
    "failure", [Failure(500), Reply("half of it", chunk=2, cut_after=2)], ids=["down", "cut"]
)
@pytest.mark.parametrize("forks", [False, True], ids=["head", "fork"])
def test_a_retry_after_a_failure_neither_forks_nor_doubles(server, provider, stream, failure, forks):
    root = server.ask("root")
    if forks:
        server.ask("elsewhere", root)
    provider.script(failure)
    failed = server.ask("again", root, stream=stream)
    retried = server.ask("again", root, stream=stream)
    assert (failed["status"], retried["status"]) == ("failed", "completed")
    assert failed.session == retried.session
    assert (retried.session != root.session) == forks
    assert contents(provider.requests[-1]) == ["root", "ok", "again"]
    assert server.get(f"/v1/responses/{failed['id']}") == failed
    assert (
        server.post(input="x", previous_response_id=failed["id"]).json()["error"]["param"]
        == "previous_response_id"
    )


def test_a_client_that_disconnects_cancels_its_response(server, provider, stream):
    root = server.ask("root")
    provider.script(Reply("a long answer", chunk=2, stall_after=2))
    body = {"input": "gone", "previous_response_id": root["id"], "stream": stream}
    request = server.http.build_request("POST", "/v1/responses", json=body)
    with (
        Session(server, {"id": root.session}).watch() as watch,
        closing(HTTPConnection(request.url.host, request.url.port)) as client,
    ):
        client.request("POST", request.url.path, request.content, dict(request.headers))
        while not watch.until("text.delta")[-1]["text"].endswith("lo"):
            pass
    provider.wait_for_disconnect(provider.requests[-1])
    [(uid,)] = eventually(lambda: server.rows("SELECT uid FROM runs WHERE status = 'stopped'"))
    cancelled = server.sdk.responses.retrieve(f"resp_{uid}")
    assert (cancelled.status, cancelled.output_text, cancelled.output[0].status) == (
        "cancelled",
        "a lo",
        "incomplete",
    )
    assert server.ask("back", root).session == root.session
    assert contents(provider.requests[-1]) == ["root", "ok", "back"]
    assert server.usage()["calls_without_usage"] == 1


def test_an_unstored_response_leaves_only_its_usage(server, provider, stream):
    unstored = server.ask("a secret", stream=stream, store=False, instructions="another secret")
    assert (unstored.text, unstored["store"], unstored.session) == ("ok", False, None)
    assert server.stored() == {"ledger": 1}
    assert server.rows("SELECT * FROM blobs") == []
    assert server.http.get(f"/v1/responses/{unstored['id']}").status_code == 404


def test_an_unstored_response_can_read_a_chain_without_moving_it(server, provider):
    root = server.ask("root")
    server.ask("aside", root, store=False)
    assert contents(provider.requests[-1]) == ["root", "ok", "aside"]
    assert server.ask("next", root).session == root.session


def test_an_image_and_instructions_are_stored_once(server, provider):
    picture, last = image(png(padding=300_000)), None
    for _ in range(3):
        last = server.ask([user([picture])], last, instructions="Describe it.", tools=[WEATHER])
    server.restart()
    server.ask("And now?", last)
    assert len(server.rows("SELECT id FROM blobs")) == 3
    assert contents(provider.requests[-1])[4] == [
        {"type": "image_url", "image_url": {"url": picture["image_url"]}}
    ]
