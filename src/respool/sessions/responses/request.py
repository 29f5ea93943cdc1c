"""What a caller asks of a Response, in no API's shape."""

from dataclasses import dataclass, field

from respool.history.approvals import Answer
from respool.history.digests import DigestMemo
from respool.history.entries import Message
from respool.history.immutable import immutable
from respool.history.runs import Notice
from respool.models.request import Setup
from respool.sessions.compaction.window import CompactionPolicy
from respool.sessions.core.run_settings import ResponseDetails
from respool.store.tables import idempotency

# The label under which our history tools are shown, as if they were an MCP server's.
HISTORY_LABEL = "respool"
# In `Options.allowed_tools`, this and a label stand for all of a server's tools.
ALL_OF_SERVER = "mcp:"


@dataclass(frozen=True, slots=True)
class ToolServer:
    """Tools that run here. `names` is None for all of them, and so is `unasked` if none needs approval.

    `headers` are the request's own credentials for the server, and `url` is where the request takes it to be.
    """

    label: str
    param: str
    names: frozenset[str] | None = None
    unasked: frozenset[str] | None = None
    headers: dict[str, str] | None = field(default=None, repr=False)
    url: str | None = field(default=None, repr=False)


@immutable
class ResponseRequest:
    """What a door hands to `Responder.respond`. `answers` are the caller's approvals, by the id of their call.

    With a `compaction.threshold`, the caller is also given what its context became.
    A history that is sent again goes on in the session called `session_name`, or else in one of the same `end_user`.
    With `fails_as_error`, a provider's outage is an error to the caller, whose retry with the same `key` runs again.
    A door that knows the turn before hands on its `digests`.
    """

    model: str | None
    messages: list[Message]
    setup: Setup
    details: ResponseDetails
    parent_uid: str | None = None
    conversation_uid: str | None = None
    servers: tuple[ToolServer, ...] = ()
    answers: dict[str, Answer] = field(default_factory=dict)
    warnings: tuple[Notice, ...] = ()
    store: bool = True
    compaction: CompactionPolicy = CompactionPolicy()
    generates: bool = True
    key: idempotency.Key | None = None
    session_name: str | None = None
    end_user: str | None = None
    fails_as_error: bool = False
    digests: DigestMemo = field(default_factory=DigestMemo, compare=False)

    @property
    def holds_history(self) -> bool:
        """Whether `messages` are the whole conversation, and not only what follows a stored one."""
        return self.parent_uid is None and self.conversation_uid is None
