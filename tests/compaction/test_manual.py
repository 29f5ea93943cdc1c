"""`POST /api/sessions/{id}/compact`, and the context route."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.scripted import Call, Failure, Reply
from tests.support.compacting import (
    SUMMARY,
    WINDOW,
    answer_with,
    chain,
    extends,
    refusals,
    say,
    summaries,
    turns,
)
from tests.support.helpers import WEATHER, contents


def compact(server, session_id, **body):
    return server.do(f"/api/sessions/{session_id}/compact", **body)


@pytest.mark.parametrize("rotate", [False, True], ids=["in place", "rotated"])
@pytest.mark.parametrize("restart", [False, True], ids=["", "restarted"])
def test_it_sticks(server, provider, stream, rotate, restart):
    before = chain(server, 12, stream=stream)
    result = compact(server, before.session, rotate=rotate, focus="the bridges")
    assert result["tokens_after"] < result["tokens_before"]
    assert (result["session_id"] != before.session) == rotate
    assert "the bridges" in summaries(provider)[0].text
    if restart:
        server.restart()
    first = server.ask("one", before, stream=stream)
    second = server.ask("two", first, stream=stream)
    assert first.session == second.session == result["session_id"]
    assert SUMMARY in turns(provider)[-2].text
    assert say(6) not in turns(provider)[-2].text
    assert extends(turns(provider)[-1], turns(provider)[-2])
    assert len(summaries(provider)) == 1
    assert result["checkpoint_id"] in [
        each["id"] for each in server.get(f"/api/sessions/{before.session}/checkpoints")["data"]
    ]


def test_a_chain_follows_one_rotation_after_another(server):
    last = chain(server, 12)
    session_id = last.session
    for _ in range(3):
        session_id = compact(server, session_id, rotate=True)["session_id"]
    assert server.ask("hi", last).session == session_id


def test_compacting_the_session_that_a_rotation_left_does_not_draw_the_chain_back(server, provider):
    last = chain(server, 12)
    successor = compact(server, last.session, rotate=True)["session_id"]
    provider.script(Reply("Another summary."))
    assert compact(server, last.session)["entry_id"]
    assert server.ask("hi", last).session == successor
    assert SUMMARY in provider.requests[-1].text


def test_compacting_a_fork_leaves_alone_the_chain_that_shares_its_head(server, provider):
    last, gate = chain(server, 12), threading.Event()
    provider.script(Reply("slow", gate=gate, cut_after=0), Failure(500))
    with ThreadPoolExecutor() as pool:
        pool.submit(server.ask, "hi", last)
        provider.wait_for_requests(13)
        fork = server.ask("hi", last)
        gate.set()
    assert fork.session != last.session
    assert compact(server, fork.session)["entry_id"]
    assert server.ask("again", last).session == last.session
    assert SUMMARY not in provider.requests[-1].text


def test_with_nothing_to_shrink_no_model_is_called(server, provider):
    short = compact(server, server.ask("hi").session)
    long = chain(server, 12)
    compact(server, long.session)
    again = compact(server, long.session)
    for result in (short, again):
        assert (result["tokens_after"], result["entry_id"]) == (result["tokens_before"], None)
    assert len(summaries(provider)) == 1


def test_a_dry_run_changes_nothing(server, provider):
    session_id = chain(server, 12).session
    before = server.stored()
    forecast = compact(server, session_id, dry_run=True, rotate=True)
    assert (server.stored(), summaries(provider), forecast["session_id"]) == (before, [], session_id)
    assert compact(server, session_id)["tokens_after"] <= forecast["tokens_after"] < forecast["tokens_before"]


def test_an_open_call_waits_for_its_result(server, provider):
    last = chain(server, 12)
    provider.script(Reply(calls=[Call("weather")]))
    asked = server.ask("Weather?", last, tools=[WEATHER])
    assert compact(server, asked.session)["entry_id"]
    assert server.ask(asked.outputs("snow"), asked, tools=[WEATHER]).session == asked.session
    assert (contents(provider.requests[-1])[-1], refusals(provider)) == ("snow", [])


@pytest.mark.parametrize(
    "summary", [Failure(500), Reply(" \n"), Reply("Goal: to", finish="length"), Reply(refusal="No.")]
)
def test_a_bad_summary_is_an_error_and_changes_nothing(server, provider, summary):
    session_id = chain(server, 12).session
    context = server.get(f"/api/sessions/{session_id}/context")
    answer_with(provider, summary=summary)
    reply = server.http.post(f"/api/sessions/{session_id}/compact", json={})
    assert (reply.status_code, reply.json()["error"]["code"]) == (502, "summary_failed")
    assert server.get(f"/api/sessions/{session_id}/context") == context
    assert server.usage().items() >= vars(provider.billed).items()


def test_a_busy_session_is_a_conflict_and_a_request_waits_for_a_compaction(server, provider):
    last, gate = chain(server, 12), threading.Event()
    with ThreadPoolExecutor() as pool:
        provider.script(Reply("slow", gate=gate))
        slow = pool.submit(server.ask, "hi", last)
        provider.wait_for_requests(13)
        assert server.http.post(f"/api/sessions/{last.session}/compact", json={}).status_code == 409
        gate.set()
        last, gate = slow.result(), threading.Event()
        provider.script(Reply(SUMMARY, gate=gate))
        compaction = pool.submit(compact, server, last.session)
        provider.wait_for_requests(14)
        threading.Timer(0.3, gate.set).start()
        assert server.ask("next", last).session == compaction.result()["session_id"]
    assert SUMMARY in provider.requests[-1].text


def test_a_repeated_rotation_with_its_key_happens_once(server):
    session_id, key = chain(server, 12).session, {"Idempotency-Key": "k"}
    assert compact(server, session_id, rotate=True, headers=key) == compact(
        server, session_id, rotate=True, headers=key
    )
    assert server.stored()["sessions"] == 2


def test_the_context_is_what_the_model_sees_next(server, provider):
    last = chain(server, 40, instructions="Be brief.", tools=[WEATHER])
    context = server.get(f"/api/sessions/{last.session}/context")
    server.ask("next", last, instructions="Be brief.", tools=[WEATHER])
    sent = provider.requests[-1]
    assert [
        context["instructions"]["text"],
        *(message["text"] for message in context["messages"]),
        "next",
    ] == contents(sent)
    assert (context["window"], context["tools"]["names"]) == (WINDOW, ["weather"])
    assert abs(context["tokens"] - sent.input_tokens) < 20


def test_bad_requests(server):
    session_id = server.ask("hi").session
    assert server.http.post("/api/sessions/ses_nope/compact", json={}).status_code == 404
    reply = server.http.post(f"/api/sessions/{session_id}/compact", json={"rotate": "yes"})
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "rotate")
