"""The limits that the docs state for a request: the largest is taken, and one more or far more is refused."""

import json

import pytest

from tests.support.helpers import WEATHER, user
from tests.support.native import Session

PART = {"type": "input_text", "text": "a"}
MAX_BODY_BYTES = 2**22


def nested(levels):
    """A body that is this deep. The body, `tools`, the tool and its schema are four levels."""
    inner = "[" * (levels - 4) + "]" * (levels - 4)
    return (
        f'{{"input": "a", "tools": [{{"type": "function", "name": "f", "parameters": {{"enum": {inner}}}}}]}}'
    )


def padded(size):
    return '{"input": "a"}'.ljust(size)


def called(arguments):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": arguments}}
    result = {"role": "tool", "tool_call_id": "c", "content": "done"}
    return {"messages": [user("a"), {"role": "assistant", "tool_calls": [call]}, result], "store": False}


CHAT = "POST /v1/chat/completions"
RESPONSES, SESSION = "POST /v1/responses", "POST /api/sessions/{session}"
LIMITS = {
    "bytes of a body": (MAX_BODY_BYTES, RESPONSES, padded),
    "levels of nesting": (100, RESPONSES, nested),
    "input items": (10_000, RESPONSES, lambda n: {"input": [user("a")] * n, "store": False}),
    "parts": (10_000, RESPONSES, lambda n: {"input": [user([PART] * n)]}),
    "messages": (10_000, CHAT, lambda n: {"messages": [user("a")] * n, "store": False}),
    "values and keys": (500_000, RESPONSES, lambda n: {"input": "a", "client_metadata": [0] * (n - 4)}),
    "objects and arrays": (100_000, RESPONSES, lambda n: {"input": "a", "client_metadata": [{}] * (n - 2)}),
    "objects in arguments": (100_000, CHAT, lambda n: called(json.dumps({"a": [{}] * (n - 2)}))),
    "tools": (
        1024,
        RESPONSES,
        lambda n: {"input": "a", "tools": [WEATHER | {"name": f"tool_{i}"} for i in range(n)]},
    ),
    "metadata pairs": (16, RESPONSES, lambda n: {"input": "a", "metadata": dict.fromkeys(range(n), "v")}),
    "metadata key": (64, RESPONSES, lambda n: {"input": "a", "metadata": {"k" * n: "v"}}),
    "metadata value": (512, RESPONSES, lambda n: {"input": "a", "metadata": {"k": "v" * n}}),
    "conversation items": (1000, "POST /v1/conversations", lambda n: {"items": [user("a")] * n}),
    "title": (1000, "POST /api/sessions", lambda n: {"title": "t" * n}),
    "key": (1000, "POST /api/sessions", lambda n: {"key": "k" * n}),
    "instructions": (2**20, "POST /api/sessions", lambda n: {"instructions": "i" * n}),
    "focus": (2000, f"{SESSION}/compact", lambda n: {"focus": "f" * n}),
    "label": (1000, f"{SESSION}/checkpoints", lambda n: {"label": "l" * n}),
    "query": (1000, "GET /api/search", lambda n: {"q": "q" * n}),
    "hits": (200, "GET /api/search", lambda n: {"q": "q", "limit": n}),
    "entries in a page": (5000, "GET /api/sessions/{session}/entries", lambda n: {"limit": n}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_is_where_it_is_said_to_be(serve, name):
    limit, route, make = LIMITS[name]
    server = serve(max_body_bytes=MAX_BODY_BYTES, context_window=10**7)
    method, path = route.format(session=Session.create(server).id).split()

    def send(size):
        if method == "GET":
            return server.http.get(path, params=make(size))
        body = made if isinstance(made := make(size), str) else json.dumps(made)
        return server.http.post(path, content=body, headers={"Content-Type": "application/json"})

    before = server.stored()
    for size in (limit + 1, limit * 20):
        refused = send(size)
        assert (refused.status_code in (400, 413), len(refused.json()["error"]["message"]) < 500) == (
            True,
            True,
        )
    assert server.stored() == before
    taken = send(limit)
    assert (taken.status_code, taken.json().get("error")) == (200, None)
