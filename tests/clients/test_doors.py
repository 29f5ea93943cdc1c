"""Other people's clients hold ten turns through the doors of Chat Completions and Messages."""

import re

import pytest

from tests.agents.setups import setup_of
from tests.clients import frameworks
from tests.clients.coding_agents import AGENTS
from tests.doors.clients import assert_billed_exactly
from tests.scripted import Call, Reply
from tests.support.compacting import refusals

pytestmark = pytest.mark.real_clients

PROMPTS = [f"question-{turn}" for turn in range(10)]
ANSWERS = [f"answer-{turn}" for turn in range(10)]
# The cities that the model looks up in a turn, all at once.
CITIES = {1: ["Oslo"], 4: ["Rome", "Bern"], 7: ["Riga", "Kyiv"], 8: ["Graz"]}


@pytest.fixture
def server(serve, provider, wire):
    """On the chat wire, the provider is one that wants its reasoning back. Some clients drop that."""
    provider.rules = "deepseek"
    settings = {"url": provider.url, "wire": wire, "dialect": "deepseek" if wire == "chat" else "generic"}
    return serve(upstream=None, providers={"only": settings})


def model(call_for):
    """It reasons in every step. A request without tools is a side task, such as finding a title."""

    def respond(request):
        if not request.body.get("tools"):
            return Reply("A title")
        turn = int(re.findall(r"question-(\d)", request.text)[-1])
        calls = [call_for(city) for city in CITIES.get(turn, ()) if f"Rain in {city}." not in request.text]
        text = "Looking." if len(calls) > 1 else "" if calls else ANSWERS[turn]
        return Reply(text, calls, reasoning=f"Thought {turn}.", chunk=7, cached=turn)

    return respond


def assert_one_conversation(server, provider):
    assert refusals(provider) == []
    steps = [request for request in provider.requests if request.body.get("tools")]
    assert len(steps) == len(PROMPTS) + len(CITIES)
    [session] = {hit["session_id"] for hit in server.get("/api/search", q="answer")["data"]}
    said = " ".join(entry.get("text") or "" for entry in server.entries(session))
    turns = [words for pair in zip(PROMPTS, ANSWERS, strict=True) for words in pair]
    assert re.findall(r"(?:question|answer)-\d", said) == turns
    assert len(server.entries(session, "tool_result")) == sum(map(len, CITIES.values()))
    # Each side task has a session of its own, and there is no entry off any session's path.
    sessions = server.get("/api/sessions")["data"]
    assert len(sessions) == 1 + len(provider.requests) - len(steps)
    assert server.stored()["entries"] == sum(len(server.entries(each["id"])) for each in sessions)
    assert server.usage(session=session)["calls"] == len(steps)
    assert_billed_exactly(server, provider)


@pytest.mark.parametrize(
    ("client", "door", "wire"),
    [
        (frameworks.openai_sdk, "chat", "chat"),
        (frameworks.openai_sdk, "chat", "anthropic"),
        (frameworks.anthropic_sdk, "messages", "anthropic"),
        (frameworks.anthropic_sdk, "messages", "responses"),
        (frameworks.langchain, "chat", "chat"),
        (frameworks.langchain, "chat", "responses"),
        (frameworks.langchain, "messages", "anthropic"),
        (frameworks.langchain, "messages", "chat"),
        (frameworks.pydantic_ai, "chat", "chat"),
        (frameworks.pydantic_ai, "chat", "anthropic"),
        (frameworks.pydantic_ai, "messages", "anthropic"),
        (frameworks.pydantic_ai, "messages", "responses"),
        (frameworks.ai_sdk, "chat", "chat"),
        (frameworks.ai_sdk_compatible, "chat", "anthropic"),
        (frameworks.ai_sdk, "messages", "anthropic"),
        (frameworks.ai_sdk, "messages", "chat"),
    ],
)
def test_a_framework(client, door, server, provider, tmp_path):
    provider.respond = model(lambda city: Call("weather", {"city": city}))
    assert client(server.url, door, PROMPTS, tmp_path) == ANSWERS
    assert_one_conversation(server, provider)


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("agent", "door", "wire"),
    [
        ("claude", "messages", "anthropic"),
        ("claude", "messages", "chat"),
        ("opencode", "chat", "chat"),
        ("opencode", "messages", "responses"),
        ("pi", "chat", "anthropic"),
        ("pi", "messages", "anthropic"),
    ],
)
def test_a_coding_agent(agent, door, server, provider, folder, tmp_path):
    provider.respond = model(lambda city: setup_of(agent).shell(f"printf 'Rain in %s.' {city}"))
    provider.bind_prefix = True
    with AGENTS[agent](server.url, door, tmp_path / "home", folder) as say:
        assert [say(prompt) for prompt in PROMPTS] == ANSWERS
    assert_one_conversation(server, provider)
