"""What the doors of clients that hold their own history share in reading a request."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from pydantic import BaseModel
from starlette.requests import HTTPConnection

from respool.errors import InvalidRequest
from respool.history.entries import AssistantMessage, Message, ToolResult
from respool.history.parts import ToolCall
from respool.safe_json import JsonObject, as_text
from respool.text import clean

MAX_MESSAGES = 10_000
MAX_TOOLS = 1024
MAX_NAME_LENGTH = 1000
_MAX_NAMED = 20


def session_name(request: HTTPConnection, header: str = "X-Session-Id") -> str | None:
    name = clean(request.headers.get(header, "").encode("latin-1").decode(errors="replace"))
    if len(name) > MAX_NAME_LENGTH:
        message = f"`{header}` is longer than {MAX_NAME_LENGTH} characters."
        raise InvalidRequest(message, param=header, code="invalid_value")
    return name or None


def end_user_in(body: JsonObject) -> str | None:
    """Whom a request to one of OpenAI's routes is made for."""
    return as_text(body.get("safety_identifier")) or as_text(body.get("user")) or None


def headers_named(request: HTTPConnection, *names: str) -> dict[str, str]:
    return {name: ",".join(request.headers.getlist(name)) for name in names if name in request.headers}


@dataclass(slots=True)
class Untranslated:
    """The fields of a request that only its own protocol has."""

    _names: dict[str, None] = field(default_factory=dict)

    def add(self, name: str) -> None:
        if len(self._names) < _MAX_NAMED:
            self._names[f"`{name[:100]}`"] = None

    def add_unknown(self, model: BaseModel, where: str = "", harmless: Sequence[str] = ()) -> None:
        """A field that is empty or off asks for nothing."""
        for name, value in (model.model_extra or {}).items():
            if value and name not in harmless:
                self.add(where + name)

    def add_all(self, other: "Untranslated") -> None:
        self._names = dict.fromkeys(islice(self._names | other._names, _MAX_NAMED))

    def names(self) -> tuple[str, ...]:
        return tuple(self._names)


def with_unique_ids(messages: Sequence[Message]) -> Iterator[Message]:
    """Some providers give a step's calls one id, or none, and their clients send that back. Order decides then."""
    renamed: dict[str, list[str]] = {}
    for message in messages:
        if isinstance(message, AssistantMessage):
            renamed = {}
            calls = message.calls if len(message.parts) > 1 else ()
            if calls and len({call.call_id for call in calls}) < len(calls):
                yield _numbered(message, renamed)
                continue
        elif isinstance(message, ToolResult) and renamed.get(message.call_id):
            yield replace(message, call_id=renamed[message.call_id].pop(0))
            continue
        yield message


def _numbered(step: AssistantMessage, renamed: dict[str, list[str]]) -> AssistantMessage:
    parts = list(step.parts)
    for index, part in enumerate(parts):
        if isinstance(part, ToolCall):
            call_id = f"{part.call_id}_{index}"
            renamed.setdefault(part.call_id, []).append(call_id)
            parts[index] = replace(part, call_id=call_id)
    return replace(step, parts=tuple(parts))
