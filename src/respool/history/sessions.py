"""Sessions: named pointers into the history tree."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Literal

from respool.config.modes import SandboxMode
from respool.history.attachments import file_names, typed_text
from respool.history.entries import Message, UserMessage
from respool.history.immutable import immutable
from respool.text import one_line

Origin = Literal["response", "conversation", "native"]
ApprovalMode = Literal["ask", "auto"]

BUILTIN = "builtin"

TITLE_LENGTH = 80
# What Claude Code puts before the words of its user.
_REMINDER = re.compile(r"\A(?:\s*+<system-reminder>.*?</system-reminder>)++", re.DOTALL)


@immutable
class Session:
    """A head pointer into the tree, with its settings. Forks share entries."""

    id: int
    uid: str
    origin: Origin
    created_at: int
    updated_at: int
    head_id: int | None = None
    active_run_id: int | None = None
    parent_id: int | None = None
    title: str | None = None
    model: str | None = None
    key: str | None = None
    successor_id: int | None = None
    deleted_at: int | None = None
    archived_at: int | None = None
    is_pinned: bool = False
    agent: str = BUILTIN
    workspace: str | None = None
    approval: ApprovalMode = "ask"
    instructions_blob_id: int | None = None
    limits: str | None = None
    granted: str | None = None
    span_id: int | None = None
    snapshot_id: int | None = None
    position: str | None = None
    imported_from: str | None = None
    metadata: str | None = None
    owner_id: int = 0
    node: str | None = None
    folder_id: str | None = None
    worktree: str | None = None
    no_snapshots: str | None = None  # why its folder gets none
    end_user: str | None = None
    sandbox: SandboxMode | None = None  # None for the server's default
    agent_mode: str | None = None  # one of an external agent's own
    budget: str | None = None  # the name of one that it shares with those that come from it
    # For a child session: the session, run and tool call that it works for.
    child_of_id: int | None = None
    child_of_run_id: int | None = None
    child_of_call_id: str | None = None
    reset: str | None = None  # when its key moves on to a fresh session
    reset_set_at: int | None = None
    reset_to_id: int | None = None


@dataclass(frozen=True, slots=True)
class Worktree:
    """A folder that Respool made for a fork of the workspace `origin`. In git, it began at `commit` on `branch`."""

    path: str
    origin: str
    branch: str | None = None
    commit: str | None = None

    @classmethod
    def of(cls, session: Session) -> "Worktree | None":
        return cls(**json.loads(session.worktree)) if session.worktree else None

    def stored(self) -> str:
        return json.dumps(asdict(self))


def title_from(messages: Iterable[Message]) -> str | None:
    for message in messages:
        if isinstance(message, UserMessage) and message.role == "user":
            words = _REMINDER.sub("", typed_text(message)).strip() or ", ".join(file_names(message))
            return one_line(words, TITLE_LENGTH) or None
    return None
