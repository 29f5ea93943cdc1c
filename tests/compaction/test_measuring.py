"""What counts as the context's size, and as its limit."""

import pytest

from tests.scripted import Raw
from tests.support.compacting import answer_with, chain, refusals, say, summaries

SEARCHED = {
    "responses": {
        "object": "response",
        "status": "completed",
        "output": [
            {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search"}},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Found."}]},
        ],
        "usage": {"input_tokens": 18_000, "output_tokens": 10},
    },
    "anthropic": {
        "type": "message",
        "stop_reason": "end_turn",
        "content": [
            {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_fetch", "input": {}},
            {"type": "text", "text": "Found."},
        ],
        "usage": {"input_tokens": 18_000, "output_tokens": 10},
    },
}


@pytest.mark.parametrize("wire", SEARCHED)
def test_the_summed_input_of_a_hosted_tools_steps_is_billed_but_measures_nothing(serve, provider, wire):
    server = serve(wire=wire, context_window=16_000)
    answer_with(provider)
    last = chain(server, 4, size=3000)
    before = server.usage()["input_tokens"]
    provider.script(Raw([SEARCHED[wire]]))
    last = server.ask("Search.", last)
    assert server.usage()["input_tokens"] == before + 18_000
    assert 3000 < server.get(f"/api/sessions/{last.session}/context")["tokens"] < 4000
    server.ask("Thanks.", last)
    assert not summaries(provider)


def test_an_input_cap_below_the_window_counts(serve, provider):
    server = serve(model="gpt-5")
    provider.window = 272_000
    answer_with(provider)
    last = chain(server, 7, size=160_000)
    assert (refusals(provider), len(server.compactions(last.session))) == ([], 1)
    refused = server.post(input=say(0, 1_200_000)).json()["error"]
    assert (refused["code"], "272000" in refused["message"]) == ("context_length_exceeded", True)
