"""What a run asks its user, and how far each of its open tool calls has come."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal


@dataclass(frozen=True, slots=True)
class Approval:
    """A request to go ahead with a tool call or a plan, or a question whose answer comes as the `result`.

    `arguments` is JSON. `command` is what a shell would run, and `text` what to show beside the call.
    A call `is_listed` if the agent's own settings allow it. A person must allow one that `leaves_sandbox`
    or `is_proposal`.
    """

    call_id: str
    tool: str
    arguments: str
    effect: Literal["read", "write", "execute"]
    kind: Literal["tool", "question", "plan"] = "tool"
    command: str | None = None
    text: str | None = None
    choices: tuple[str, ...] = ()
    is_listed: bool = False
    leaves_sandbox: bool = False
    is_proposal: bool = False

    @property
    def needs_person(self) -> bool:
        return self.leaves_sandbox or self.is_proposal


@dataclass(frozen=True, slots=True)
class Answer:
    """The user's reply to an approval. With a `result` the tool does not run."""

    is_allowed: bool
    result: str | None = None  # stands in for the tool's output, or says why it was denied
    plan: str | None = None  # names the state of the files that the user saw


class Stage(StrEnum):
    """How far an open tool call has come."""

    ASKED = "asked"
    ALLOWED = "allowed"
    DENIED = "denied"
    STARTED = "started"
