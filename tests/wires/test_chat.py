import pytest

from tests.scripted import Call, Reply
from tests.support.helpers import WEATHER


@pytest.fixture
def wire():
    return "chat"


def test_a_thought_signature_stays_on_its_call_across_a_restart(server, provider):
    provider.rules = "gemini"
    provider.script(Reply(calls=[Call("weather"), Call("weather")]))
    asked = server.ask("Weather?", tools=[WEATHER], model="gemini-3-pro")
    server.restart()
    server.ask(asked.outputs("rain", "sun"), asked, tools=[WEATHER], model="gemini-3-pro")
    first, second = provider.requests[1].messages[1]["tool_calls"]
    assert first["extra_content"]["google"]["thought_signature"] in provider.issued
    assert "extra_content" not in second
