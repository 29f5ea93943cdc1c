"""Where the window comes from, and what happens when a request does not fit it."""

import pytest

from tests.scripted import Failure, Reply
from tests.support.compacting import WINDOW, chain, is_summary, refusals, say, summaries, turns
from tests.support.helpers import WEATHER


def window_of(server, **settings):
    return server.get(f"/api/sessions/{server.ask('hi', **settings).session}/context")["window"]


def test_the_config_beats_the_provider_which_beats_the_catalog(serve, provider):
    provider.models, provider.announce_window = ("gpt-4o-mini", "configured"), True
    server = serve(models={"configured": {"context_window": 4000}})
    windows = [
        window_of(server, model=model) for model in ("configured", "gpt-4o-mini", "gpt-4o", "unheard-of")
    ]
    assert windows == [4000, WINDOW, 128_000, None]


@pytest.mark.parametrize(
    ("wire", "rules"),
    [
        ("chat", "openai"),
        ("chat", "gemini"),
        ("chat", "mistral"),
        ("chat", "local"),
        ("anthropic", "openai"),
        ("responses", "openai"),
    ],
)
@pytest.mark.parametrize("believed", [None, 100_000])
def test_an_overflow_compacts_retries_and_teaches_the_window(serve, provider, wire, rules, believed):
    provider.rules = rules
    server = serve(wire=wire, context_window=believed)
    last = chain(server, 32, size=2000, stream=True)
    triggers = [each["trigger"] for each in server.compactions(last.session)]
    assert triggers[0] == "overflow"
    assert set(triggers[1:]) == {"threshold"}
    assert sum(bool(request.refused) for request in turns(provider)) == 1


@pytest.mark.parametrize(
    "overflow",
    [
        Reply("x", error_after=(0, Failure(400, "the request exceeds the available context size"))),
        Reply(finish="model_context_window_exceeded"),
        Reply(finish="length", input_tokens=WINDOW, output_tokens=0),
    ],
    ids=["in the stream", "as a finish reason", "as an empty answer"],
)
def test_an_overflow_inside_a_200(server, provider, overflow):
    last = chain(server, 6)
    provider.script(overflow)
    assert server.ask("next", last, stream=True).text == "ok"
    assert [each["trigger"] for each in server.compactions(last.session)] == ["overflow"]


def test_retries_after_an_overflow_are_bounded(server, provider):
    last = chain(server, 20)
    provider.respond = lambda request: (
        Reply("Short.") if is_summary(request) else Failure(400, "prompt is too long")
    )
    reply = server.post(input="next", previous_response_id=last["id"])
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "context_length_exceeded")
    assert len(turns(provider)) <= 20 + 5


@pytest.mark.parametrize(
    "failure",
    [
        Failure(429, "Too many tokens: the prompt is too long for this minute's rate limit"),
        Failure(400, "max_tokens: 9000 > 4096, which exceeds the limit of 4096"),
        Failure(413, "Request entity too large"),
    ],
    ids=["throttle", "output cap", "body size"],
)
def test_what_only_sounds_like_an_overflow_does_not_compact(server, provider, failure):
    last = chain(server, 12)
    provider.respond = lambda request: failure
    server.post(input="next", previous_response_id=last["id"], max_output_tokens=9000)
    assert (summaries(provider), server.compactions(last.session)) == ([], [])


@pytest.mark.parametrize("is_known", [True, False], ids=["known", "learnt"])
@pytest.mark.parametrize("part", ["input", "instructions", "tools"])
def test_a_part_that_cannot_fit_by_itself_is_named(serve, provider, part, is_known, stream):
    server, huge = serve(context_window=WINDOW if is_known else None), say(0, 40_000)
    last = chain(server, 12)
    before = server.stored()
    body = {"input": "hi"} | {part: [WEATHER | {"description": huge}] if part == "tools" else huge}
    reply = server.post(previous_response_id=last["id"], stream=stream, **body)
    error = reply.json()["error"]
    assert (reply.status_code, error["code"], error["param"]) == (400, "context_length_exceeded", part)
    assert (summaries(provider), server.stored()) == ([], before)
    assert server.ask("next", last).session == last.session


def test_a_message_that_only_just_fits_does_not_cost_the_users_rules(server, provider):
    last = chain(server, 30, server.ask("Never touch vendor/."))
    last = chain(server, 3, server.ask(say(0, 27_000), last))
    assert refusals(provider) == []
    assert "Never touch vendor/." in turns(provider)[-1].text


def test_moving_to_a_model_with_a_smaller_window(serve, provider):
    server = serve(models={"large": {"context_window": 200_000}, "small": {"context_window": 2000}})
    provider.window = None
    last = chain(server, 60, model="large")
    provider.window = 2000
    chain(server, 5, last, model="small")
    assert refusals(provider) == []


def test_a_provider_that_drops_the_front_of_the_prompt_in_silence(serve, provider, caplog):
    provider.rules, provider.window = "ollama", 4100
    server = serve()
    cut = server.ask(say(1), server.ask(say(0, 32_000)))
    context = server.get(f"/api/sessions/{cut.session}/context")
    assert (context["window"], "counted only 2050" in caplog.text) == (2050, True)
    assert server.compactions(cut.session)[0]["tokens_before"] > 8000
    assert chain(server, 30, cut).warnings == []
    assert max(len(request.text) for request in turns(provider)[1:]) < 4100 * 4
