"""What the routes answer. A field or a value that a later server adds is kept, and breaks nothing."""

from decimal import Decimal
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, PlainSerializer, PrivateAttr

T = TypeVar("T")

# Written back without an exponent, as it came.
Dollars = Annotated[Decimal, PlainSerializer(lambda amount: f"{amount:f}", when_used="json")]


class Result(BaseModel):
    """The base of every route's answer."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    def to_json(self) -> dict[str, Any]:
        """The body, as the server sent it."""
        return self.model_dump(mode="json", exclude_unset=True)


class Page(Result, Generic[T]):
    """Part of a list. A client's `every` goes on from here to the end."""

    data: list[T]
    has_more: bool = False
    _next: Any = PrivateAttr(None)


class Relocated(Page[str]):
    """The ids of the sessions that have followed a folder, and those of the `schedules`."""

    schedules: list[str] = []


class Worktree(Result):
    """The folder that the server made for a fork. It has no `branch` if the project, `origin`, is no repository."""

    path: str
    origin: str
    branch: str | None


class ChildOf(Result):
    session_id: str
    run_id: str
    call_id: str


class Session(Result):
    id: str
    key: str | None
    title: str | None
    user: str | None = None
    agent: str
    agent_mode: str | None = None
    model: str | None
    workspace: str | None
    worktree: Worktree | None = None
    status: str
    pinned: bool
    archived: bool
    approval: str
    sandbox: str | None = None  # an older server has none
    instructions: str | None
    limits: dict[str, Any]
    budget: dict[str, Any] | None = None
    granted: list[dict[str, Any]]
    origin: str
    parent_id: str | None
    successor_id: str | None
    reset: dict[str, Any] | None = None
    reset_due_at: int | None = None
    reset_to_id: str | None = None
    child_of: ChildOf | None = None
    active_run_id: str | None
    queued_run_ids: list[str]
    held: bool = False
    node: str | None = None
    imported_from: str | None = None
    resume_command: str | None = None
    created_at: int
    updated_at: int


class DeletedSession(Result):
    id: str
    deleted: bool
    forks: list[str]
    agent_files: list[str] = []
    branch: str | None = None


class Notice(Result):
    code: str
    message: str


class ErasedEntry(Result):
    """An entry that an erasure changes. It has `lost` its "content", its "summary" or its "signatures"."""

    id: str
    kind: str
    lost: str


class Unreachable(Result):
    """A place that may still hold what was erased."""

    kind: str
    message: str
    names: list[str]


class Erasure(Result):
    """What an erasure did or, with a `plan`, what it would do."""

    dry_run: bool
    entries: list[ErasedEntry]
    records: dict[str, int]
    sessions: list[str]
    deleted_sessions: list[str]
    snapshots_dropped: list[str]
    unreachable: list[Unreachable]
    warnings: list[Notice]
    plan: str | None


class ProposedFile(Result):
    path: str
    status: str
    patch: str | None
    note: str | None
    secret: bool


class Approval(Result):
    """`plan` and `files` come only from `get_approval`."""

    call_id: str
    kind: str
    name: str
    arguments: str
    command: str | None
    text: str | None
    choices: list[str]
    always_allows: list[str] = []
    leaves_sandbox: bool = False
    needs_person: bool = False
    plan: str | None = None
    files: list[ProposedFile] = []


class Grant(Result):
    """A kind of call that is always allowed in a project."""

    id: int
    project: str
    description: str
    rule: dict[str, Any]
    created_at: int


class RevokedGrant(Result):
    id: int


class PendingMessage(Result):
    text: str
    files: list[str]
    images: int


class RunInput(Result):
    input: list[dict[str, Any]]


class Run(Result):
    id: str
    session_id: str
    model: str | None
    status: str
    reason: str | None
    error: Notice | None
    warnings: list[Notice]
    held: bool
    hold_reason: str | None = None
    rolled_back: bool
    recorded: bool = False
    planning: bool = False
    own_command: bool = False
    checkpoint_id: str | None
    output_text: str
    pending_input: list[str]
    pending_messages: list[PendingMessage] = []
    pending_approvals: list[Approval]
    created_at: int
    finished_at: int | None


class Process(Result):
    id: int
    run_id: str
    command: str
    started_at: int
    pids: list[int]
    output: str


class ToolCall(Result):
    call_id: str
    name: str
    arguments: str
    cut_off: bool = False


class Image(Result):
    url: str | None = None
    handle: str | None = None
    media_type: str | None = None


class AttachedFile(Result):
    """A file of text has its `text` in a whole entry. Any other has a `handle` or a `url`."""

    name: str
    text: str | None = None
    handle: str | None = None
    url: str | None = None


class Message(Result):
    """A part of a conversation. Which fields are filled depends on `kind`."""

    kind: str
    role: str | None = None
    text: str = ""
    images: list[Image | str] = []
    typed_text: str | None = None
    text_files: list[AttachedFile] = []
    files: list[AttachedFile] = []
    reasoning: str = ""
    calls: list[ToolCall] = []
    stop: str | None = None
    call_id: str | None = None
    outcome: str | None = None
    bytes: int = 0
    handle: str | None = None
    summary: str | None = None
    tokens_before: int | None = None
    tokens_after: int | None = None


class Entry(Message):
    id: str
    run_id: str | None
    parent_id: str | None = None
    created_at: int | None = None
    abridged: bool = False


class Entries(Page[Entry]):
    cursor: int


class Event(Result):
    """A change in a session. Which fields are filled depends on `type`. Live text is not stored, and has no `id`."""

    type: str
    id: int | None = None
    run_id: str | None = None
    text: str = ""
    first: bool = False
    entry: Entry | None = None
    call_id: str | None = None
    approval: Approval | None = None
    decision: str | None = None
    status: str | None = None
    reason: str | None = None
    error: Notice | None = None
    warnings: list[Notice] = []
    checkpoint_id: str | None = None
    undo_checkpoint_id: str | None = None
    command: str | None = None
    attempt: int | None = None
    max_attempts: int | None = None
    seconds: float | None = None


class Pin(Result):
    entry_id: str


class ContextMessage(Message):
    entry_id: str
    tokens: int


class Context(Result):
    model: str | None
    window: int | None
    tokens: int
    reported: bool = False
    compacts_at: int | None = None
    messages: list[ContextMessage]


class Compaction(Result):
    session_id: str
    tokens_before: int
    tokens_after: int
    checkpoint_id: str | None
    entry_id: str | None
    warnings: list[Notice] = []


class Snapshot(Result):
    status: str
    lacks: list[dict[str, str]]
    error: str | None


class Checkpoint(Result):
    id: str
    session_id: str
    reason: str
    label: str | None
    created_at: int
    entry_id: str | None
    on_path: bool
    run_id: str | None
    prompt: str | None
    snapshot: Snapshot | None


class TimelineRow(Result):
    kind: str
    title: str
    detail: str | None
    label: str | None
    created_at: int | None
    checkpoint_id: str | None
    before_id: str | None
    scope: str | None
    files: str | None
    parent: int | None
    on_path: bool
    inherited: bool
    here: bool
    files_here: bool


class Timeline(Page[TimelineRow]):
    apart: str | None


class Branch(Result):
    tip: Checkpoint
    parts_at: str | None


class FileDiff(Result):
    path: str
    status: str
    binary: bool
    patch: str | None
    secret: bool = False
    notes: list[str] = []
    readable_patch: str | None = None


class Diff(Page[FileDiff]):
    uncovered: list[str]


class WhyLines(Result):
    """Lines of one `origin`: `turn`, `no_run` or `unknown`. `turn` is an index into the answer's `turns`."""

    start: int
    end: int
    origin: str
    turn: int | None
    run_id: str | None
    text: list[str]


class WhyTurn(Result):
    run_id: str | None
    session_id: str | None
    session_title: str | None
    entry_id: str | None
    prompt: str | None
    agent: str
    model: str | None
    created_at: int
    cost_usd: Dollars | None
    calls_without_price: int
    change: str
    renamed_from: str | None
    line_count: int | None
    rolled_back: bool
    notes: list[Notice]


class Why(Result):
    path: str
    kind: str
    line_count: int | None
    lines: list[WhyLines]
    turns: list[WhyTurn]
    warnings: list[Notice]


class MovedFile(Result):
    path: str
    action: str
    patch: str | None = None
    moved_from: str | None = None
    secret: bool = False
    notes: list[str] = []
    readable_patch: str | None = None


class FileConflict(Result):
    path: str
    reason: str
    message: str | None = None


class GitCommit(Result):
    id: str
    subject: str


class Repository(Result):
    """How a git repository stood before a rewind, against the point that the rewind goes to."""

    path: str
    branch: str | None
    commit: str | None
    target_branch: str | None
    target_commit: str | None
    commits: list[GitCommit]
    stashes: list[GitCommit]
    restored: bool


class GitReport(Result):
    repositories: list[Repository]


class Rewind(Result):
    undo_checkpoint_id: str | None
    files: list[MovedFile]
    conflicts: list[FileConflict]
    uncovered: list[str]
    why_uncovered: dict[str, str] = {}
    git: GitReport | None = None
    warnings: list[Notice] = []
    discarded_turns: int = 0
    discarded_prompts: list[str] = []
    plan: str | None = None
    run_id: str | None = None


class Merge(Rewind):
    """A merge, told as a rewind of the fork's parent, which is `session_id`."""

    session_id: str


class Agent(Result):
    name: str
    title: str
    installed: bool
    ready: bool
    version: str | None
    capabilities: dict[str, bool]
    advice: str | None
    unconfigured: bool


class AgentChoice(Result):
    id: str
    name: str
    description: str | None


class AgentCommand(Result):
    name: str
    description: str


class AgentOptions(Result):
    modes: list[AgentChoice]
    mode: str | None
    commands: list[AgentCommand]
    models: list[AgentChoice]


class Hit(Result):
    session_id: str
    title: str | None
    entry_id: str
    kind: str
    created_at: int
    snippet: str
    marks: list[list[int]] | None = None


class Hits(Page[Hit]):
    next_before: str | None


class Total(Result):
    calls: int
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    reasoning_tokens: int
    cost_usd: Dollars | None
    calls_without_usage: int
    calls_without_price: int


class Group(Total):
    key: str | None = None
    day: str | None = None
    model: str | None = None
    agent: str | None = None
    session: str | None = None
    purpose: str | None = None
    user: str | None = None
    workspace: str | None = None


class Usage(Result):
    total: Total
    groups: list[Group]
