"""A resent history that outgrows the window, and the signed reasoning that its client drops."""

import pytest

from tests.doors.clients import ChatClient, MessagesClient, ResponsesClient, assert_billed_exactly
from tests.scripted import Call, Reply
from tests.support.compacting import SUMMARY, chain, is_summary, refusals, say, summaries, turns
from tests.support.native import error_of

WINDOW = 3000
THOUGHT = Reply(calls=[Call("weather", {"city": "Oslo"})], reasoning="Hm.")


@pytest.fixture
def server(serve, wire, provider):
    provider.window = WINDOW
    return serve(wire=wire, context_window=WINDOW)


@pytest.fixture
def client(client):
    if isinstance(client, MessagesClient):
        client.fields["max_tokens"] = WINDOW // 8
    return client


@pytest.mark.slow
@pytest.mark.parametrize("wire", ["chat", "anthropic"])
def test_thirty_turns_take_as_many_summaries_as_a_chain_and_one_session(client, server, provider):
    sessions = {client.say(say(turn)).session for turn in range(30)}
    assert (len(sessions), refusals(provider), SUMMARY in turns(provider)[-1].text) == (1, [], True)
    assert_billed_exactly(server, provider, *sessions)
    resent = len(summaries(provider))
    chain(server, 30)
    assert resent == len(summaries(provider)) - resent == len(server.compactions(*sessions))


def test_a_long_history_that_is_new_here_is_compacted_once_and_a_regenerated_turn_reuses_that(
    client, provider
):
    for turn in range(20):
        client.history += [{"role": "user", "content": say(turn)}, {"role": "assistant", "content": "Yes."}]
    first = client.say("one")
    made = len(summaries(provider))
    assert (client.say("two").session, made > 0) == (first.session, True)
    client.copy(-1).send()
    assert (len(summaries(provider)), refusals(provider), SUMMARY in provider.requests[-1].text) == (
        made,
        [],
        True,
    )


def test_a_client_that_trims_too_little_is_compacted_too(client, server, provider):
    client.headers = {"X-Session-Id": "mine"}
    sessions = {client.say(say(turn)).session for turn in range(3)}
    del client.history[:2]
    sessions |= {client.say(say(turn)).session for turn in range(3, 14)}
    assert (len(sessions), refusals(provider), len(server.compactions(*sessions))) == (1, [], 1)
    made = len(summaries(provider))
    assert (client.say("more").session, len(summaries(provider))) == (*sessions, made)


@pytest.mark.parametrize("wire", ["chat", "anthropic"])
def test_old_tool_output_is_masked_under_the_clients_own_ids(client, provider):
    client.has_tools = True
    for turn in range(8):
        provider.script(Reply(calls=[Call("weather", {"city": "Oslo"}), Call("weather", {"city": "Rome"})]))
        client.answer(client.say("Weather?"), say(turn, 1500), "sun")
    assert (refusals(provider), "removed to save room" in provider.requests[-1].text) == ([], True)


def test_with_truncation_disabled_an_earlier_compaction_is_not_used(serve, provider):
    client = ResponsesClient(serve(context_window=WINDOW))
    sessions = {client.say(say(turn)).session for turn in range(12)}
    client.fields["truncation"] = "disabled"
    assert (client.say("all of it").session, len(summaries(provider))) == (*sessions, 1)
    assert len(provider.requests[-1].messages) == 25


@pytest.mark.parametrize("door", ["chat", "messages"])
def test_what_cannot_fit_is_refused_in_words_that_clients_know(client, door):
    client.history.append({"role": "user", "content": say(0, 40_000)})
    reply = client.post()
    assert (error_of(reply), reply.json()["error"]["param"]) == ((400, "context_length_exceeded"), "messages")
    assert reply.json()["error"]["message"].startswith("prompt is too long") == (door == "messages")


@pytest.mark.parametrize(
    ("wire", "rules", "signed"),
    [
        ("anthropic", "openai", '"signature"'),
        ("responses", "openai", '"encrypted_content"'),
        ("chat", "gemini", '"thought_signature"'),
        ("chat", "deepseek", '"reasoning_content":"Hm."'),
    ],
)
def test_signed_reasoning_that_the_client_dropped_is_restored(client, provider, rules, signed):
    provider.rules, provider.bind_prefix, client.has_tools = rules, True, True
    client.fields |= {"model": rules, **({"max_tokens": 1400} if "max_tokens" in client.fields else {})}
    client.think()
    for _ in range(2):
        provider.script(THOUGHT)
        client.answer(client.say("Weather?"), "rain")
    last = provider.requests[-1].raw.decode()
    assert (refusals(provider), last.count(signed), "skip_thought" in last) == ([], 2, False)


def test_reasoning_that_no_provider_needs_stays_dropped(server, provider):
    client = ChatClient(server)
    provider.script(THOUGHT)
    client.answer(client.say("Weather?"), "rain")
    assert "Hm." not in provider.requests[-1].text


@pytest.mark.parametrize("wire", ["anthropic"])
@pytest.mark.parametrize("keeps_thinking", [False, True])
def test_thinking_that_a_compaction_has_voided_is_left_out(server, provider, keeps_thinking):
    def respond(request):
        return (
            Reply(SUMMARY) if is_summary(request) else Reply(calls=THOUGHT.calls, reasoning=thought(request))
        )

    def thought(request):
        return "Hm." if "thinking" in request.body else None

    provider.bind_prefix, provider.respond = True, respond
    client = MessagesClient(server, max_tokens=1100)
    client.has_tools, client.keeps_thinking = True, keeps_thinking
    client.think()
    said = client.say("Weather?")
    for turn in range(12):
        said = client.answer(said, say(turn, 600))
    assert (refusals(provider), server.stored()["sessions"]) == ([], 1)
    assert {"mask", "compaction"} & {each["kind"] for each in server.entries(said.session)}


@pytest.mark.parametrize("wire", ["anthropic"])
def test_a_tool_loop_gets_its_thinking_back_although_the_system_prompt_has_changed(server, provider):
    client = MessagesClient(server, "It is 9:00.", max_tokens=1100)
    client.think()
    provider.script(THOUGHT)
    asked = client.say("Weather?")
    client.system = "It is 9:01."
    client.answer(asked, "rain")
    assert (refusals(provider), "Hm." in provider.requests[-1].text) == ([], True)


def test_a_limit_on_output_that_is_the_models_highest_does_not_bring_compaction_forward(serve, provider):
    client = MessagesClient(serve(context_window=200_000), max_tokens=128_000)
    client.history = [{"role": role, "content": "word " * 40_000} for role in ("user", "assistant")]
    client.history.append({"role": "user", "content": "more"})
    assert (client.post().status_code, summaries(provider)) == (200, [])
