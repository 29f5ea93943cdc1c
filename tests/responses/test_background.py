"""Background responses, and streams that are picked up again."""

import threading

import pytest

from tests.scripted import Call, Reply
from tests.support.conformance import check_events, read_events
from tests.support.helpers import WEATHER, contents, eventually
from tests.support.native import error_of

STORY = Reply("Once upon a 🌍 time.", [Call("weather", {"city": "Oslo"})], reasoning="Hmm, well.", chunk=3)


def again(server, response_id, **params):
    stream = server.sdk.responses.retrieve(response_id, stream=True, **params)
    return [event.to_dict(mode="json") for event in stream]


def until_delta(stream):
    heard = [next(stream)]
    while heard[-1].type != "response.output_text.delta":
        heard.append(next(stream))
    return [event.to_dict(mode="json") for event in heard]


def test_it_answers_at_once_and_is_polled(server, provider):
    provider.script(Reply("later", gate=(gate := threading.Event())))
    headers = {"Idempotency-Key": "k"}
    made = server.ask("go", background=True, headers=headers)
    assert (made["status"], made["background"]) == ("queued", True)
    assert server.ask("go", background=True, headers=headers)["id"] == made["id"]
    assert server.sdk.responses.retrieve(made["id"]).status == "in_progress"
    gate.set()
    eventually(lambda: server.sdk.responses.retrieve(made["id"]).output_text == "later")
    assert server.sdk.responses.cancel(made["id"]).status == "completed"


@pytest.mark.parametrize("ending", [{}, {"cut_after": 6}, {"finish": "length"}], ids=str)
def test_a_stream_is_the_same_each_time_also_after_a_restart(ending, server, provider):
    provider.script(Reply(**vars(STORY) | ending))
    live = server.ask("go", background=True, stream=True, tools=[WEATHER])
    server.restart()
    assert read_events(server.http.get(f"/v1/responses/{live['id']}?stream=true").text) == live.events
    if "cut_after" not in ending:
        assert again(server, live["id"], starting_after=7) == live.events[8:]
        with server.sdk.responses.stream(response_id=live["id"], starting_after=7) as stream:
            assert next(iter(stream)).sequence_number == 8
    assert b"Once" not in server.rows("SELECT cuts FROM runs")[0][0]


def test_a_client_that_leaves_goes_on_where_it_was(server, provider):
    provider.script(Reply("Once upon a time.", chunk=3, stall_after=2, gate=(gate := threading.Event())))
    with server.sdk.responses.create(input="go", background=True, stream=True) as stream:
        heard = until_delta(stream)
    rest = server.sdk.responses.retrieve(
        heard[0]["response"]["id"], stream=True, starting_after=len(heard) - 1
    )
    gate.set()
    events = check_events(heard + [event.to_dict(mode="json") for event in rest])
    assert events[-1]["type"] == "response.completed"


def test_cancel_keeps_the_text_and_leaves_the_chain_at_its_parent(server, provider):
    first = server.ask("one")
    provider.script(Reply("Once upon a time.", chunk=4, stall_after=1))
    with server.sdk.responses.create(
        input="two", previous_response_id=first["id"], background=True, stream=True
    ) as stream:
        response_id = until_delta(stream)[0]["response"]["id"]
    for _ in range(2):
        cancelled = server.sdk.responses.cancel(response_id)
        assert (cancelled.status, cancelled.output_text) == ("cancelled", "Once")
    assert server.ask("three", first).session == first.session
    assert contents(provider.requests[-1]) == ["one", "ok", "three"]


def test_what_only_a_background_response_can_do(server):
    path = f"/v1/responses/{server.ask('one')['id']}"
    assert error_of(server.http.post(f"{path}/cancel", json={})) == (400, "not_background")
    assert error_of(server.http.get(f"{path}?stream=true")) == (400, "not_background")
    assert (
        server.http.get(f"{path}?stream=true&starting_after=x").json()["error"]["param"] == "starting_after"
    )
    assert server.post(input="one", background=True, store=False).json()["error"]["param"] == "store"
