"""The cheap rungs: cutting an output that cannot fit, and masking old ones."""

from itertools import pairwise

import pytest

from tests.scripted import Call, Reply
from tests.support.compacting import WINDOW, answer_with, chain, extends, refusals, say, summaries
from tests.support.helpers import WEATHER, contents


def ask_for(server, provider, calls, last=None):
    provider.script(Reply(calls=[Call("weather") for _ in range(calls)]))
    return server.ask("Weather?", last, tools=[WEATHER])


@pytest.mark.parametrize("turns_before", [0, 12])
def test_an_output_that_fits_reaches_the_model_whole(server, provider, turns_before):
    last = chain(server, turns_before, server.ask("Never touch vendor/."))
    asked, output = ask_for(server, provider, 1, last), say(0, 22_000)
    answered = server.ask(asked.outputs(output), asked)
    assert contents(provider.requests[-1])[-1] == output
    assert "Never touch vendor/." in provider.requests[-1].text
    last = chain(server, 30, answered)
    assert (answered.warnings, refusals(provider)) == ([], [])
    assert {each["method"] for each in server.compactions(last.session)} == {"summary"}


def test_a_10_mb_output_is_kept_whole_and_shown_as_head_and_tail(server, provider, stream):
    asked, output = ask_for(server, provider, 1), "HEAD " + "é" * 5_000_000 + " TAIL"
    answered = server.ask(asked.outputs(output), asked, stream=stream)
    shown = contents(provider.requests[-1])[-1]
    assert (answered.warnings, refusals(provider)) == (["tool_output_truncated"], [])
    assert (shown[:5], shown[-5:]) == ("HEAD ", " TAIL")
    [listed] = server.entries(asked.session, "tool_result")
    whole = server.get(f"/api/entries/{listed['id']}")
    assert ("text" in listed, listed["bytes"], whole["text"]) == (False, 10_000_010, output)
    assert whole["handle"] in shown
    assert server.http.get(f"/api/entries/{listed['id']}/blobs/{whole['handle']}").text == output


def test_thirty_outputs_share_one_steps_room(server, provider):
    asked = ask_for(server, provider, 31)
    answered = server.ask(asked.outputs("small", *(say(n, 3000) for n in range(30))), asked)
    assert (answered.text, refusals(provider)) == ("ok", [])
    assert contents(provider.requests[-1])[2] == "small"
    assert server.ask("next", answered).text == "ok"


def test_an_output_denser_than_we_guessed_is_cut_after_the_overflow(server, provider):
    asked = ask_for(server, provider, 1)
    provider.token_scale = 2
    answered = server.ask(asked.outputs(say(0, 22_000)), asked)
    assert (answered.warnings, len(refusals(provider))) == (["tool_output_truncated"], 1)


def test_a_call_too_large_to_keep_is_summarised_with_its_result(server, provider):
    provider.script(Reply(calls=[Call("weather", {"city": say(0, 40_000)})]))
    asked = server.ask("Weather?", tools=[WEATHER])
    answered = server.ask(asked.outputs("snow"), asked)
    assert (answered.text, answered.warnings) == ("ok", ["input_compacted"])
    assert (refusals(provider), "snow" in summaries(provider)[-1].text) == ([], True)
    assert "Weather?" in provider.requests[-1].text


def test_old_output_is_masked_rarely_durably_and_with_no_summary(server, provider):
    answer_with(provider, Reply(calls=[Call("weather")]))
    last = server.ask("Weather?", tools=[WEATHER])
    for step in range(30):
        last = server.ask(last.outputs(say(step, 2000)), last, tools=[WEATHER])
        if step == 0:
            server.do(
                f"/api/sessions/{last.session}/pins",
                entry_id=server.entries(last.session, "tool_result")[0]["id"],
            )
        if step == 20:
            server.restart()
    masks = server.entries(last.session, "mask")
    assert (summaries(provider), refusals(provider)) == ([], [])
    assert 1 <= len(masks) <= 30 * 500 / (WINDOW / 4)
    assert sum(not extends(later, earlier) for earlier, later in pairwise(provider.requests)) == len(masks)
    handle = masks[0]["results"][0]
    assert (say(0, 2000) in provider.requests[-1].text, say(1, 2000) in provider.requests[-1].text) == (
        True,
        False,
    )
    assert f"handle {handle}." in provider.requests[-1].text
    assert server.get(f"/api/entries/{handle}")["text"] == say(1, 2000)
