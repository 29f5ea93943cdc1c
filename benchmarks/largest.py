"""The largest inputs of every route, in the shapes that cost most."""

import base64
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import orjson

from respool.config import Settings
from respool.server.http.connections import MAX_HEAD_BYTES, MAX_QUERY_FIELDS
from respool.server.http.content import MAX_PARTS
from respool.server.http.histories import MAX_MESSAGES, MAX_TOOLS
from respool.server.http.json_io import MAX_CONTAINERS, MAX_NON_ASCII_BYTES, MAX_TEXT_CHARACTERS, MAX_VALUES
from respool.server.responses import conversations
from respool.server.route_table import all_routes
from respool.sessions.schedules.manage import MAX_INPUT_LENGTH

from .servers import MODEL, BenchmarkError
from .text import passages

BODY_BYTES = Settings.model_fields["max_body_bytes"].default - 4096
BOUNDARY = "a-boundary"
WEBSOCKET = "WS /v1/responses"
QUERY = "&".join(f"f{number}={'v' * 300}" for number in range(MAX_QUERY_FIELDS))
HEADERS = {"cookie": "a=b; " * (MAX_HEAD_BYTES // 5 - 20_000)}

Body = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Case:
    """One input of a route. One that `is_taken` proves nothing unless the server accepts it."""

    route: str
    shape: str
    make: Callable[[], Body | bytes]
    is_taken: bool = True

    def body(self) -> bytes:
        made = self.make()
        if isinstance(made, bytes):
            return made
        return orjson.dumps(made | {"type": "response.create"} if self.route == WEBSOCKET else made)


def routes() -> dict[str, bool]:
    """Whether each route takes a body: those of the OpenAPI document, and those that it leaves out."""
    found = {}
    for route in all_routes():
        for method in sorted(getattr(route, "methods", ["WS"])):
            has_body = method in ("POST", "PATCH", "WS") or bool(getattr(route, "body_field", None))
            found[f"{method} {route.path}"] = has_body
    return found


def cases() -> Iterator[Case]:
    """First the routes that take much. Then each route gets what any would have to read before it can refuse it."""
    known = routes()
    for route, shapes in _large_inputs().items():
        if route not in known:
            raise BenchmarkError(f"There is no route {route}.")
        yield from (Case(route, shape, make) for shape, make in shapes.items())
    for route, has_body in known.items():
        for shape, make in (_ANY_BODY if has_body else {"query and headers": bytes}).items():
            yield Case(route, shape, make, is_taken=False)
    for route, field in _LISTS.items():
        yield Case(route, "wrong items", partial(_wrong_items, field), is_taken=False)


@cache
def prose(size: int) -> str:
    """Shuffled words, which repeat only beyond what the store's compression can see."""
    words = re.findall(r"\w+", next(passages(2**18)))
    block = " ".join(random.Random(0).choices(words, k=min(size, 2**22) // 4))
    return (block * (size // len(block) + 1))[:size]


def _texts(*, is_wide: bool) -> list[str]:
    """As many of the longest as fit. One emoji makes Python hold every character of a string in four bytes."""
    text = prose(MAX_TEXT_CHARACTERS - 2000)
    wide = MAX_NON_ASCII_BYTES // len(text) if is_wide else 0
    return [text + "😀"] * wide + [text] * (BODY_BYTES // len(text) - wide)


def noise(size: int = BODY_BYTES * 3 // 4) -> bytes:
    return b"%PDF-" + random.Random(0).randbytes(size - 5)


def _pdf() -> str:
    return base64.b64encode(noise()).decode()


def _wide_file() -> str:
    return base64.b64encode((prose(MAX_TEXT_CHARACTERS - 100) + "😀").encode()).decode()


def _history(count: int, *, has_ids: bool = False) -> list[Body]:
    text = prose(BODY_BYTES // count - 100)
    return [
        {"role": "user" if (count - n) % 2 else "assistant", "content": f"{n} {text}"}
        | ({"id": f"msg_{n}"} if has_ids else {})
        for n in range(count)
    ]


def _parts(kind: str, messages: int = MAX_CONTAINERS // MAX_PARTS - 1) -> list[Body]:
    return [_user([{"type": kind, "text": f"{n}"} for n in range(MAX_PARTS)])] * messages


def _user(content: object) -> Body:
    return {"role": "user", "content": content}


def _schema() -> Body:
    return {"type": "object", "properties": {f"p{n}": {"type": "string"} for n in range(90)}}


def _call(arguments: str) -> list[Body]:
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": arguments}}
    answer = {"role": "tool", "tool_call_id": "c", "content": "done"}
    return [_user("a"), {"role": "assistant", "tool_calls": [call]}, answer]


def _objects(size: int = BODY_BYTES) -> bytes:
    return b'{"input":[' + b"{}," * (size // 3) + b"{}]}"


def _wrong_items(field: str) -> Body:
    return {field: [_user([0] * MAX_PARTS)] * (MAX_VALUES // MAX_PARTS - 1)}


def _form(content: bytes) -> bytes:
    head = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    return head.encode() + content + f"\r\n--{BOUNDARY}--\r\n".encode()


def _import(count: int) -> Body:
    texts = (each["content"] for each in _history(count))
    bodies = ({"kind": "user", "parts": [{"type": "text", "text": text[:-50]}]} for text in texts)
    entries = [{"id": n, "at": n, "body": body} for n, body in enumerate(bodies, 1)]
    return {"session": {"source": "respool", "id": "large"}, "turns": [{"entries": entries}]}


def _large_inputs() -> dict[str, dict[str, Callable[[], Body | bytes]]]:
    def content(wrap: Callable[[Any], Body]) -> dict[str, Callable[[], Body | bytes]]:
        return {
            "text": lambda: wrap(_texts(is_wide=False)[0]),
            "wide text": lambda: wrap(_texts(is_wide=True)[0]),
            "file of text": lambda: wrap([{"type": "input_file", "file_data": _wide_file()}]),
            "file": lambda: wrap([{"type": "input_file", "file_data": _pdf()}]),
        }

    def items(field: str, count: int) -> dict[str, Callable[[], Body | bytes]]:
        return content(lambda given: {field: [_user(given)]}) | {
            "text": lambda: {field: [*map(_user, _texts(is_wide=False))]},
            "wide text": lambda: {field: [*map(_user, _texts(is_wide=True))]},
            "items": lambda: {field: _history(count, has_ids=True)},
            "parts": lambda: {field: _parts("input_text")},
        }

    def messages(
        file: Callable[[], Body], tool: Callable[[str], Body]
    ) -> dict[str, Callable[[], Body | bytes]]:
        def asking(sent: list[Body], **more: object) -> Body:
            return {"model": MODEL, "max_tokens": 100, "messages": sent, **more}

        return {
            "text": lambda: asking([*map(_user, _texts(is_wide=False))]),
            "wide text": lambda: asking([*map(_user, _texts(is_wide=True))]),
            "file": lambda: asking([_user([file()])]),
            "items": lambda: asking(_history(MAX_MESSAGES - 1)),
            "parts": lambda: asking(_parts("text")),
            "tools": lambda: asking([_user("a")], tools=[tool(f"t{n}") for n in range(MAX_TOOLS)]),
        }

    responses = items("input", MAX_MESSAGES) | {
        "instructions": lambda: {"input": "a", "instructions": _texts(is_wide=True)[0]},
        "tools": lambda: {
            "input": "a",
            "tools": [
                {"type": "function", "name": f"t{n}", "parameters": _schema()} for n in range(MAX_TOOLS)
            ],
        },
    }
    chat = messages(
        lambda: {"type": "file", "file": {"file_data": _pdf()}},
        lambda name: {"type": "function", "function": {"name": name, "parameters": _schema()}},
    )
    chat["arguments"] = lambda: {"messages": _call(_objects(3 * (MAX_CONTAINERS - 10)).decode())}
    anthropic = messages(
        lambda: {
            "type": "document",
            "source": {"type": "base64", "media_type": "application/pdf", "data": _pdf()},
        },
        lambda name: {"name": name, "input_schema": _schema()},
    )
    run_input = content(lambda given: {"input": given, "wait": True})
    run_input["parts"] = lambda: {"input": _parts("input_text")[0]["content"], "wait": True}
    return {
        "POST /v1/responses": responses,
        WEBSOCKET: responses,
        "POST /v1/responses/input_tokens": responses,
        "POST /v1/responses/compact": responses,
        "POST /v1/chat/completions": chat,
        "POST /v1/messages": anthropic,
        "POST /v1/messages/count_tokens": anthropic,
        "POST /v1/conversations": items("items", conversations.MAX_ITEMS),
        "POST /v1/conversations/{conversation_id}/items": items("items", conversations.MAX_ITEMS),
        "POST /v1/files": {
            "file": lambda: _form(noise(BODY_BYTES)),
            "near boundaries": lambda: _form(f"\r\n--{BOUNDARY}x".encode() * (BODY_BYTES // 15)),
        },
        "POST /v1/embeddings": {
            "text": lambda: {"model": MODEL, "input": prose(BODY_BYTES)},
            "tokens": lambda: {"model": MODEL, "input": list(range(MAX_VALUES - 10))},
        },
        "POST /api/sessions": {"instructions": lambda: {"instructions": "😀" * 2**20}},
        "PATCH /api/sessions/{session_id}": {"instructions": lambda: {"instructions": "😀" * 2**20}},
        "POST /api/sessions/{session_id}/runs": run_input,
        "POST /api/sessions/{session_id}/rewind": {
            "file": lambda: {
                "checkpoint_id": "{checkpoint_id}",
                "input": [{"type": "input_file", "file_data": _pdf()}],
            }
        },
        "POST /api/schedules": {"input": lambda: {"cron": "@yearly", "input": prose(MAX_INPUT_LENGTH - 100)}},
        "POST /api/keys": {"tools": lambda: {"name": "large", "models": [f"{n:01000}" for n in range(1000)]}},
        "POST /api/imports": {"text": lambda: _import(1), "items": lambda: _import(MAX_CONTAINERS // 4 - 10)},
        "POST /api/imports/uploads/{name}/files": {
            "file": lambda: {"pieces": [{"path": "a", "offset": 0, "data": _pdf()}]},
            "items": lambda: {"pieces": [{"path": f"{n}", "offset": 0, "data": ""} for n in range(50_000)]},
        },
        "POST /web/markdown": {"text": lambda: {"texts": [prose(400)] * 500}},
    }


_ANY_BODY: dict[str, Callable[[], Body | bytes]] = {
    "empty objects": cache(_objects),
    "unknown fields": cache(lambda: {f"f{n}": n for n in range(MAX_VALUES // 2 - 10)}),
    "escapes": cache(lambda: b'{"a":"\\ud800' + b"\\u0000\\n" * (MAX_NON_ASCII_BYTES // 8 - 1) + b'"}'),
}
_LISTS = {
    "POST /v1/responses": "input",
    "POST /v1/chat/completions": "messages",
    "POST /v1/messages": "messages",
    "POST /v1/conversations": "items",
    "POST /api/imports": "turns",
}
