"""Choosing a point to go back to, and showing what that would do."""

from dataclasses import dataclass

from rich.text import Text

from respool.cli.output import counted, err, one_line, say
from respool.cli.terminal import file_plan, git_report
from respool.cli.terminal.keyboard import ask
from respool.client import Client
from respool.client.results import Checkpoint, Diff, Rewind
from respool.client.routes import RewindScope
from respool.errors import InvalidRequest

SCOPE_LABELS: dict[RewindScope, str] = {
    "both": "the conversation and the files",
    "conversation": "the conversation",
    "files": "the files",
}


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


def print_plan(plan: Rewind) -> None:
    unlisted = plan.discarded_turns - len(plan.discarded_prompts)
    earlier = [counted(unlisted, "earlier turn")] if unlisted else []
    for turn in (*earlier, *plan.discarded_prompts):
        err.print(Text.assemble(("  take back ", "magenta"), one_line(turn)), soft_wrap=True)
    file_plan.print_files(plan)
    git_report.print_git(plan)
    for warning in plan.warnings:
        say(warning.message, "yellow")


def can_restore_git(plan: Rewind, restoring: Rewind) -> bool:
    """Whether `restoring`, the same dry run with git restored, gets git back. If not, say what is in the way."""
    obstacles = [each for each in restoring.conflicts if git_report.is_about_git(each)]
    for obstacle in obstacles:
        if obstacle not in plan.conflicts:
            say(f"Git cannot be taken back too. {one_line(obstacle.message or obstacle.reason)}", "dim")
    return not obstacles


def ask_about_git(plan: Rewind, restoring: Rewind) -> bool:
    """Offer to restore git. If the user agrees, show what that does."""
    where = git_report.destinations(git_report.left_elsewhere(plan))
    is_wanted = ask(f"Take git back too, to {where}? [y]es, or Enter leaves it: ").lower() in ("y", "yes")
    if is_wanted:
        git_report.print_git(restoring)
    return is_wanted


def print_outcome(done: Rewind, scope: RewindScope) -> None:
    say(_describe(done, scope))
    if done.uncovered:
        say(f"Not fully taken back: {', '.join(map(one_line, done.uncovered))}", "yellow")
    git_report.print_git_outcome(done)


def has_no_files(plan: Rewind) -> bool:
    return any(warning.code == "no_files_recorded" for warning in plan.warnings)


def _describe(done: Rewind, scope: RewindScope) -> str:
    files = file_plan.count_files(done)
    if files and scope != "conversation":
        return f"Rewound {SCOPE_LABELS[scope]}: {files}."
    if scope != "files":
        return "Rewound the conversation."
    return "No files were recorded, so none was rewound." if has_no_files(done) else "No file had to change."


def changes_since(client: Client, session_id: str, checkpoint_id: str | None, to: str | None = None) -> Diff:
    return client.diff(checkpoint_id or client.list_checkpoints(session_id).data[0].id, to=to)


def last_changes(client: Client, session_id: str) -> Diff:
    if not (turns := past_turns(client, session_id)):
        raise InvalidRequest("The session has had no turn yet.", code="no_such_turn")
    return client.diff_run(turns[-1].run_id)
