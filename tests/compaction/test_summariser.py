"""What happens when the summariser is small, or fails."""

import pytest

from tests.scripted import Failure, Reply
from tests.support.compacting import (
    SUMMARY,
    WINDOW,
    answer_with,
    chain,
    fill,
    is_summary,
    refusals,
    say,
    summaries,
    turns,
)
from tests.support.helpers import contents, eventually

BAD_SUMMARIES = [
    Failure(500),
    Reply("\n"),
    Reply("Goal: half", finish="length"),
    Reply("Goal: half", chunk=4, cut_after=1),
]


@pytest.mark.parametrize("bad", BAD_SUMMARIES, ids=["down", "blank", "at its limit", "cut off"])
def test_a_failed_summary_keeps_the_old_one_then_cuts_with_a_label(server, provider, bad):
    last = server.ask("Never touch vendor/.", chain(server, 1))
    last = chain(server, 30, last)
    answer_with(provider, summary=bad)
    warnings = []
    for turn in range(60):
        last = server.ask(say(100 + turn), last)
        warnings += last.warnings
    good, *cuts = server.compactions(last.session)
    assert warnings == ["summary_failed"] + ["history_cut"] * len(cuts)
    assert {(cut["method"], cut["summary"]) for cut in cuts} == {("cut", good["summary"])}
    assert (len(summaries(provider)), refusals(provider)) == (2, [])
    header = contents(turns(provider)[-1])[0]
    assert all(part in header for part in (SUMMARY, "Never touch vendor/.", "cut without a summary"))
    assert server.get(f"/v1/responses/{last['id']}")["warnings"] == last["warnings"]


def test_a_summary_that_breaks_off_is_retried_since_nobody_saw_it(serve, provider):
    server = serve(context_window=WINDOW, retries=1)
    full = fill(server)
    provider.script(Reply("Goal: half", chunk=4, cut_after=1))
    last = server.ask(say(99), full)
    assert (last.warnings, [each["summary"] for each in server.compactions(last.session)]) == ([], [SUMMARY])
    assert len(summaries(provider)) == 2


def test_a_client_that_leaves_during_a_summary_leaves_nothing_behind(server, provider):
    full = fill(server)
    provider.script(Reply("Goal: half", chunk=4, stall_after=1))
    body, sent = (
        {"input": say(99), "previous_response_id": full["id"], "stream": True},
        len(provider.requests),
    )
    with server.http.stream("POST", "/v1/responses", json=body):
        summary = provider.wait_for_requests(sent + 1)
    provider.wait_for_disconnect(summary)
    last = server.ask(say(99), full)
    assert (last.warnings, [each["summary"] for each in server.compactions(last.session)]) == ([], [SUMMARY])
    eventually(lambda: server.usage()["calls"] == len(provider.requests))


def test_a_summarys_prompt_and_output_limit_fit_the_window_together(server, provider):
    answer_with(provider, summary=Reply(say(0, 3000)))
    last = chain(server, 24, size=3000)
    assert len(summaries(provider)) == len(server.compactions(last.session)) > 2
    assert max(each.input_tokens + each.body["max_tokens"] for each in summaries(provider)) <= WINDOW


def test_after_the_pause_a_summary_makes_up_for_the_cuts(serve, provider):
    server = serve(context_window=WINDOW, compaction={"pause_seconds": 0})
    answer_with(provider, summary=Failure(500))
    last = chain(server, 50)
    answer_with(provider)
    provider.requests.clear()
    last = chain(server, 25, last, start=50)
    methods = [each["method"] for each in server.compactions(last.session)]
    assert (methods[0], methods[-1]) == ("cut", "summary")
    summarised = "".join(request.text for request in summaries(provider))
    assert all(say(turn) in summarised for turn in range(45))
    assert "cut without a summary" not in turns(provider)[-1].text


@pytest.mark.parametrize("is_known", [True, False], ids=["known", "learnt"])
def test_a_history_larger_than_the_summarisers_window_is_done_in_chunks(serve, provider, is_known):
    models = {"scripted": {"context_window": WINDOW}} | (
        {"tiny": {"context_window": 2000}} if is_known else {}
    )
    server = serve(models=models, compaction={"model": "tiny"})
    provider.rules, provider.window = "local", None

    def respond(request):
        if request.model == "tiny" and request.input_tokens > 2000:
            return Failure(400, "This model's maximum context length is 2000 tokens.")
        return (
            Reply(f"Summary {len(summaries(provider))}.")
            if is_summary(request)
            else Reply("ok", reasoning=say(0, 50))
        )

    provider.respond = respond
    last = server.ask(say(99), fill(server))
    chunks = [request for request in summaries(provider) if request.input_tokens <= 2000]
    assert len(chunks) >= 3
    assert len(summaries(provider)) - len(chunks) == (0 if is_known else 1)
    assert all(request.model == "tiny" and "tools" not in request.body for request in chunks)
    assert all(say(turn) in "".join(request.text for request in chunks) for turn in range(15))
    assert f"Summary {len(summaries(provider)) - 1}." in chunks[-1].text
    assert server.compactions(last.session)[0]["summary"] == f"Summary {len(summaries(provider))}."
