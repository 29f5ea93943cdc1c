"""Choosing a point to go back to, and showing what that would do."""

from dataclasses import dataclass

from rich.text import Text

from respool.cli.output import counted, err, one_line, say
from respool.cli.terminal.keyboard import ask
from respool.cli.terminal.patches import tally
from respool.client import Client
from respool.client.results import Checkpoint, Diff, Rewind
from respool.client.routes import OnConflict, RewindScope
from respool.errors import InvalidRequest

SCOPE_LABELS: dict[RewindScope, str] = {
    "both": "the conversation and the files",
    "conversation": "the conversation",
    "files": "the files",
}

_CONFLICTS = {
    "changed_since": "changed since the agent last wrote it",
    "changed_between": "changed by someone else between two turns",
    "contested": "another session was at work here at the same time",
    "no_folder": "its folder is gone",
    "not_empty": "a folder with other files is in its place",
}
_ACTIONS = {"create": "green", "delete": "red", "restore": "yellow"}


@dataclass(frozen=True, slots=True)
class PastTurn:
    """A turn that can be taken back, with the checkpoint before it."""

    run_id: str
    prompt: str
    before: Checkpoint


def past_turns(client: Client, session_id: str) -> list[PastTurn]:
    """The turns that lead to where the session is, oldest first."""
    turns: list[PastTurn] = []
    seen: set[str | None] = set()
    latest: Checkpoint | None = None
    for checkpoint in client.list_checkpoints(session_id, inherited=True).data:
        if not checkpoint.on_path:
            continue
        if latest and checkpoint.run_id and checkpoint.run_id not in seen:
            turns.append(PastTurn(checkpoint.run_id, one_line(checkpoint.prompt or ""), latest))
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


def print_plan(plan: Rewind, scope: RewindScope, turns: list[PastTurn]) -> None:
    if scope != "files":
        for turn in turns:
            err.print(Text.assemble(("  take back ", "magenta"), turn.prompt), soft_wrap=True)
    conflicting = {conflict.path for conflict in plan.conflicts}
    for file in plan.files:
        if file.path not in conflicting:
            action = (f"  {file.action:<9} ", _ACTIONS.get(file.action, ""))
            err.print(Text.assemble(action, one_line(file.path), " ", tally(file.patch)), soft_wrap=True)
    for conflict in plan.conflicts:
        reason = (f" ({_CONFLICTS.get(conflict.reason, conflict.reason)})", "dim")
        err.print(
            Text.assemble(("  conflict  ", "bold red"), one_line(conflict.path), reason), soft_wrap=True
        )
    for path in plan.uncovered:
        say(f"  left as is {one_line(path)} (no snapshot holds it)", "yellow")


def ask_about_conflicts(plan: Rewind) -> OnConflict | None:
    """Ask what to do about the conflicts. None if the user would rather not go on."""
    answer = ask(
        f"{counted(len(plan.conflicts), 'conflict')}. [s]kip those files, [o]verwrite them, or Enter to cancel: "
    )
    choices: dict[str, OnConflict] = {"s": "skip", "skip": "skip", "o": "overwrite", "overwrite": "overwrite"}
    return choices.get(answer.lower())


def describe_rewind(done: Rewind, scope: RewindScope) -> str:
    moved = {file.path for file in done.files}
    skipped = sum(conflict.path not in moved for conflict in done.conflicts)
    files = f"{counted(len(moved), 'file')} changed" + (f", {skipped} skipped" if skipped else "")
    if scope == "conversation" or not (moved or skipped):
        return "No file had to change." if scope == "files" else "Rewound the conversation."
    return f"Rewound {SCOPE_LABELS[scope]}: {files}."


def changes_since(client: Client, session_id: str, checkpoint_id: str | None, to: str | None = None) -> Diff:
    return client.diff(checkpoint_id or client.list_checkpoints(session_id).data[0].id, to=to)


def last_changes(client: Client, session_id: str) -> Diff:
    if not (turns := past_turns(client, session_id)):
        raise InvalidRequest("The session has had no turn yet.", code="no_such_turn")
    return client.diff_run(turns[-1].run_id)
