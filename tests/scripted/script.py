"""What a test can tell the provider to answer."""

import json
import math
import secrets
import threading
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum


class Default(Enum):
    """Defaults for the fields where None already means JSON's null."""

    ABSENT = "absent"
    AUTO = "auto"


ABSENT = Default.ABSENT
AUTO = Default.AUTO


def new_id(prefix):
    return prefix + secrets.token_hex(12)


@dataclass(frozen=True)
class Call:
    """A tool call. String arguments are sent as they are, valid or not; `id=None` sends no id."""

    name: str
    arguments: dict | str = field(default_factory=dict)
    id: str | Default | None = AUTO
    namespace: str | None = None  # Responses only

    @property
    def argument_text(self):
        if isinstance(self.arguments, str):
            return self.arguments
        return json.dumps(self.arguments, ensure_ascii=False)

    def id_field(self, key, generated):
        chosen = generated if self.id is AUTO else self.id
        return {} if chosen is None else {key: chosen}


@dataclass(frozen=True)
class Failure:
    """An error in the wire's own shape, unless `body` (JSON, text or bytes) replaces it."""

    status: int
    message: str = "scripted failure"
    code: str | int | None = None
    type: str | None = None
    retry_after: float | str | None = None
    body: dict | list | str | bytes | None = None


@dataclass(frozen=True)
class Pings:
    """A frame of a `Raw` that is sent again and again: for so long, or until the client hangs up."""

    frame: dict | str | bytes
    seconds: float = math.inf


@dataclass(frozen=True)
class Raw:
    """Exact stream frames: a dict or a string becomes a `data:` frame, and bytes go as they are."""

    frames: Sequence[dict | str | bytes | Pings]
    content_type: str = "text/event-stream"


@dataclass(frozen=True)
class Reply:
    """A model's answer, and how it is delivered."""

    text: str = ""
    calls: Sequence[Call] = ()
    _: KW_ONLY
    reasoning: str | Default | None = ABSENT
    reasoning_field: str = "reasoning_content"  # chat only
    redacted_thinking: bool = False  # Anthropic only
    refusal: str | None = None
    finish: str | None = None  # the chat wire's words are translated; any other goes as it is
    extra: dict = field(default_factory=dict)  # chat and Responses: more fields on the assistant message

    usage: bool = True
    input_tokens: int | None = None  # the whole prompt, `cached` and `cache_write` included
    output_tokens: int | None = None
    cached: int = 0
    cache_write: int = 0

    # A content delta is a piece of reasoning, text, refusal or call arguments.
    chunk: int | None = None  # characters in each delta; None keeps every part whole
    delay: float = 0  # seconds between deltas
    gate: threading.Event | None = None  # holds back the first byte, or ends a stall
    stall_after: int | None = None  # with no gate, lasts until the client hangs up
    cut_after: int | None = None  # a clean end of the body, with no finish reason
    abort: bool = False  # drop the connection: at the cut or, with no cut, before the first byte
    error_after: tuple[int, Failure] | None = None  # an error inside the 200
    done: bool = True  # chat only: send [DONE]

    @property
    def finish_reason(self):
        return self.finish or ("tool_calls" if self.calls else "stop")

    @property
    def reasoning_text(self):
        return self.reasoning if isinstance(self.reasoning, str) else None

    def pieces(self, text):
        """Split text into deltas."""
        size = self.chunk or len(text) or 1
        return [text[start : start + size] for start in range(0, len(text), size)]
