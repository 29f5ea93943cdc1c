"""Shows what going back would do, and what it did."""

from rich.text import Text

from respool.cli.output import counted, err, one_line, say
from respool.cli.terminal import file_plan, git_report
from respool.cli.terminal.keyboard import ask
from respool.client import Client
from respool.client.git_wording import destinations, is_about_git, left_elsewhere
from respool.client.going_back import past_turns
from respool.client.results import Diff, Rewind
from respool.client.routes import RewindScope
from respool.client.wording import describe_rewind
from respool.errors import InvalidRequest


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
    obstacles = [each for each in restoring.conflicts if is_about_git(each)]
    for obstacle in obstacles:
        if obstacle not in plan.conflicts:
            say(f"Git cannot be taken back too. {one_line(obstacle.message or obstacle.reason)}", "dim")
    return not obstacles


def ask_about_git(plan: Rewind, restoring: Rewind) -> bool:
    """Offer to restore git. If the user agrees, show what that does."""
    where = one_line(destinations(left_elsewhere(plan)))
    is_wanted = ask(f"Take git back too, to {where}? [y]es, or Enter leaves it: ").lower() in ("y", "yes")
    if is_wanted:
        git_report.print_git(restoring)
    return is_wanted


def print_outcome(done: Rewind, scope: RewindScope) -> None:
    say(describe_rewind(done, scope))
    if done.uncovered:
        say(f"Not fully taken back: {', '.join(map(one_line, done.uncovered))}", "yellow")
    git_report.print_git_outcome(done)


def changes_since(client: Client, session_id: str, checkpoint_id: str | None, to: str | None = None) -> Diff:
    return client.diff(checkpoint_id or client.list_checkpoints(session_id).data[0].id, to=to)


def last_changes(client: Client, session_id: str) -> Diff:
    if not (turns := past_turns(client, session_id)):
        raise InvalidRequest("The session has had no turn yet.", code="no_such_turn")
    return client.diff_run(turns[-1].run_id)
