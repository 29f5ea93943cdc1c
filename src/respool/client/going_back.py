"""Undo, rewind and redo, as every front end offers them: where each leads, and its dry run. It asks nobody."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, Self, TypeVar, cast

from respool.client.clients import Client
from respool.client.errors import ApiError
from respool.client.results import Checkpoint, Rewind
from respool.client.routes import RewindScope
from respool.errors import InvalidRequest
from respool.text import counted

ResultT = TypeVar("ResultT", bound=Rewind)

# How far back a redo reaches.
_REDO_CHECKPOINTS = 200


@dataclass(frozen=True, slots=True)
class PastTurn:
    """A turn that can be taken back, with the checkpoint before it."""

    run_id: str
    prompt: str
    before: Checkpoint


@dataclass(frozen=True, slots=True)
class Destination:
    """Where a command leads. `turns` are those that it takes back, if it was given as turns."""

    command: Literal["undo", "rewind", "redo"]
    checkpoint_id: str
    scope: RewindScope = "both"
    turns: tuple[PastTurn, ...] = ()


class Undoing:
    """Where /undo leads in one front end. The server knows every rewind, but not which command made it."""

    def __init__(self) -> None:
        # The checkpoints that reverse what /rewind did here.
        self._before_rewinds: set[str | None] = set()

    def destination(self, client: Client, session_id: str) -> Destination:
        """Before the last turn or, right after a /rewind, before that."""
        redos = _redos(client, session_id) if self._before_rewinds else []
        if redos and redos[-1].checkpoint_id in self._before_rewinds:
            return redos[-1]
        return before_last_turn(client, session_id)

    def note(self, to: Destination, done: Rewind) -> None:
        """Call it once the session has gone there."""
        if to.command == "rewind":
            self._before_rewinds.add(done.undo_checkpoint_id)
        else:
            self._before_rewinds.discard(done.undo_checkpoint_id)


def before_last_turn(client: Client, session_id: str) -> Destination:
    (turn,) = last_turns(client, session_id, 1)
    return Destination("undo", turn.before.id, turns=(turn,))


def for_redo(client: Client, session_id: str) -> Destination:
    redos = _redos(client, session_id)
    if not redos:
        raise InvalidRequest("Nothing was taken back since the last turn.")
    return redos[-1]


def _redos(client: Client, session_id: str) -> list[Destination]:
    """What reverses each rewind since the last turn that is still in force, oldest first, whoever made it."""
    redos: list[Destination] = []
    for row in client.get_timeline(session_id, limit=_REDO_CHECKPOINTS, inherited=False).data:
        if row.kind in ("turn", "merge"):
            redos.clear()
        elif row.scope and row.before_id:
            if redos and (row.checkpoint_id, row.scope) == (redos[-1].checkpoint_id, redos[-1].scope):
                redos.pop()
            else:
                redos.append(Destination("redo", row.before_id, cast(RewindScope, row.scope)))
    return redos


def for_rewind(client: Client, session_id: str, choice: str) -> Destination:
    """`choice` is a checkpoint's id, or the number of the first turn to take back."""
    if choice.startswith("chk_"):
        return Destination("rewind", choice)
    turns = turns_to_choose(client, session_id)
    if choice not in map(str, range(1, len(turns) + 1)):
        raise InvalidRequest(
            f"Give a turn from 1 to {len(turns)}, or a checkpoint's id. /rewind alone lists the turns."
        )
    return before_turn(turns, int(choice) - 1)


def before_turn(turns: list[PastTurn], index: int) -> Destination:
    return Destination("rewind", turns[index].before.id, turns=tuple(turns[index:]))


def turns_to_choose(client: Client, session_id: str) -> list[PastTurn]:
    turns = past_turns(client, session_id)
    if not turns:
        raise InvalidRequest("The session has no turn to take back.")
    return turns


def past_turns(client: Client, session_id: str) -> list[PastTurn]:
    """The turns that lead to where the session is, oldest first."""
    turns: list[PastTurn] = []
    seen: set[str | None] = set()
    latest: Checkpoint | None = None
    for checkpoint in client.list_checkpoints(session_id, inherited=True).data:
        if not checkpoint.on_path:
            continue
        if latest and checkpoint.run_id and checkpoint.run_id not in seen:
            turns.append(PastTurn(checkpoint.run_id, " ".join((checkpoint.prompt or "").split()), latest))
        # One that was made while the session was rewound lies further back than those before it.
        if latest is None or checkpoint.run_id == latest.run_id or checkpoint.run_id not in seen:
            latest = checkpoint
        seen.add(checkpoint.run_id)
    return turns


def last_turns(client: Client, session_id: str, count: int) -> list[PastTurn]:
    turns = past_turns(client, session_id)
    if count > len(turns):
        there = f"only {counted(len(turns), 'turn')}" if turns else "no turn"
        raise InvalidRequest(f"The session has {there} to take back.", code="no_such_turn")
    return turns[-count:]


class Preview(Generic[ResultT]):
    """The dry run of a rewind or a merge. `call` makes either the dry run or the real thing."""

    def __init__(self, call: Callable[..., ResultT], **options: Any) -> None:
        self._call, self.options = call, options
        self.result = call(**options, dry_run=True)

    def with_options(self, **changes: Any) -> Self:
        """The dry run with other options, of the same state as this one."""
        if changes.items() <= self.options.items():
            return self
        other = type(self)(self._call, **self.options | changes)
        if self._call(**self.options, dry_run=True).plan != self.result.plan:
            raise ApiError(
                "Something has changed since the preview, so nothing was done.", 409, "plan_changed"
            )
        return other

    def carry_out(self) -> ResultT:
        return self._call(**self.options, plan=self.result.plan)
