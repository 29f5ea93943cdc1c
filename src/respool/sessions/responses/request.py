"""What a caller asks of a Response, in no API's shape."""

from dataclasses import dataclass, field

from respool.history.approvals import Answer
from respool.history.entries import Message
from respool.history.runs import Notice
from respool.models.request import Setup
from respool.safe_json import JsonObject
from respool.store.tables import idempotency

# The label under which our history tools are shown, as if they were an MCP server's.
HISTORY_LABEL = "respool"
# In `Options.allowed_tools`, this and a label stand for all of a server's tools.
ALL_OF_SERVER = "mcp:"


@dataclass(frozen=True, slots=True)
class ToolServer:
    """Tools that run here. `names` is None for all of them, and so is `unasked` if none needs approval."""

    label: str
    param: str
    names: frozenset[str] | None = None
    unasked: frozenset[str] | None = None


@dataclass(frozen=True, slots=True)
class ResponseRequest:
    """`notes` are handed back with the response. `answers` are the caller's approvals, by the id of their call.

    With `compacts` the context is kept inside the window. With `compact_at` it is also kept below that many
    tokens, and the caller is given what it became.
    """

    model: str | None
    messages: list[Message]
    setup: Setup
    notes: JsonObject
    parent_uid: str | None = None
    conversation_uid: str | None = None
    servers: tuple[ToolServer, ...] = ()
    answers: dict[str, Answer] = field(default_factory=dict)
    warnings: tuple[Notice, ...] = ()
    store: bool = True
    compacts: bool = True
    compact_at: int | None = None
    is_background: bool = False
    generates: bool = True
    key: idempotency.Key | None = None
