"""Tracing, as the other layers see it. Until `export.py` turns it on, every span is one object that does nothing."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Self

from respool.history.entries import AssistantMessage, Compaction, Message, ToolResult, Trigger
from respool.history.parts import ToolCall
from respool.history.runs import Run
from respool.history.sessions import Session
from respool.history.usage import Charge


class Span:
    """A piece of work, which makes the spans of its parts. In a `with` block it is `current`, and then it ends."""

    is_recording = False
    trace_id: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """An error is recorded by its code or its class. Its message may quote a user or a key."""

    def end(self, at: int | None = None) -> None:
        """For a span that outlasts any block. Times are in milliseconds, as `now` gives them."""

    def request(self, method: str, scheme: str, headers: Mapping[bytes, bytes]) -> "Span":
        """An HTTP request or a WebSocket, under the `traceparent` in its headers."""
        return self

    def run(self, run: Run) -> "Span":
        """A Response goes under this span, and a native run under the one that `queued` it."""
        return self

    def model_call(self, operation: str, provider: str, model: str, url: str) -> "Span":
        """One attempt of ours at a provider."""
        return self

    def reported_call(self, agent: str, charge: Charge, began: int | None, ended: int | None) -> "Span":
        """A model call that an external agent has made."""
        return self

    def tool_call(self, call: ToolCall) -> "Span":
        return self

    def compaction(self, trigger: Trigger) -> "Span":
        return self

    def queued(self, run_uid: str) -> None:
        """This request has queued a run, which may start long after it has ended."""

    def identify(self, session: Session | None, end_user: str | None = None) -> None:
        """Whose work this is. Its request and its later parts say so too."""

    def responded(self, route: str | None, status: int, request_id: str, key: str | None) -> None:
        """`route` is a pattern, so no id or query is in it."""

    def settled(self, run: Run) -> None: ...

    def asked(self, instructions: str | None, messages: Sequence[Message], options: object) -> None:
        """What a model is sent, with the request's `Options`."""

    def answered(self, message: AssistantMessage, *, is_streamed: bool, first_chunk_at: float | None) -> None:
        """`first_chunk_at` is on the monotonic clock."""

    def billing(self, bill: Callable[[Charge], None]) -> Callable[[Charge], None]:
        """`bill`, with each charge also counted here."""
        return bill

    def used(self, charges: Sequence[Charge]) -> None:
        """All that this work has been charged."""

    def returned(self, result: ToolResult) -> None: ...

    def compacted(self, compaction: Compaction | None) -> None: ...


root = Span()
active: ContextVar[Span] = ContextVar("span")


def current() -> Span:
    return active.get(root)
