"""Shows what a rewind or a merge would do to the files, and asks about its conflicts."""

from collections.abc import Mapping

import click
from rich.text import Text

from respool.cli.output import confirm, counted, err, one_line, say
from respool.cli.terminal.git_report import is_about_git
from respool.cli.terminal.keyboard import ask, can_ask
from respool.cli.terminal.patches import coloured, summary
from respool.cli.terminal.previews import Preview, ResultT
from respool.client.results import FileConflict, MovedFile, Rewind

_CONFLICTS = {
    "changed_since": "changed since the agent last wrote it",
    "changed_between": "changed by someone else between two turns",
    "contested": "another session was at work here at the same time",
    "no_folder": "its folder is gone",
    "not_empty": "a folder with other files is in its place",
    "after_crash": "changed after the server had stopped, so perhaps by you and not by the agent",
    "not_held": "no snapshot holds it, so it cannot be put back",
    "may_be_last_copy": "it may be all that is left of a file that no snapshot holds",
}
_ADVICE = {
    "after_crash": "Skip keeps it as it is now. Overwrite if the change was the agent's.",
    "not_held": "Get it back yourself first, or skip to go on without it.",
    "may_be_last_copy": "Skip keeps it. Overwrite only if you do not need that file.",
    "git_pushed": "Leave git as it is, and use `git revert` for what was pushed.",
    "git_not_ours": "Leave git as it is, or move the branch yourself.",
}
_GIT_ADVICE = "Skip leaves this repository's files as they are. Overwrite moves the files, and not git."
_UNCOVERED = {
    "not_held": "no snapshot holds it: it is too large, unreadable, or a dependency or build folder",
    "hard_link": "it has other hard links, which keep the changed content",
    "outside_workspace": "it is outside the session's folder",
}
_ACTIONS = {"create": "green", "delete": "red", "restore": "yellow"}
_INDENT = " " * 12


def print_files(plan: Rewind, wording: Mapping[str, str] | None = None) -> None:
    """List the files and the conflicts. `wording` has other words for some actions and reasons."""
    wording = wording or {}
    conflicting = {conflict.path for conflict in plan.conflicts}
    for file in plan.files:
        if file.path not in conflicting:
            err.print(_file_line(file, wording), soft_wrap=True)
    for conflict in plan.conflicts:
        _print_conflict(conflict, wording)
    print_losses(plan)
    for path in plan.uncovered:
        reason = plan.why_uncovered.get(path, "not_held")
        label = "split" if reason == "hard_link" else "leave"
        say(f"  {label:<9} {one_line(path)} ({_UNCOVERED.get(reason, reason)})", "yellow")


def _file_line(file: MovedFile, wording: Mapping[str, str]) -> Text:
    if file.moved_from:
        return Text.assemble(
            ("  move back ", "yellow"), f"{one_line(file.moved_from)} → {one_line(file.path)}"
        )
    action = f"  {wording.get(file.action, file.action):<9} ", _ACTIONS.get(file.action, "")
    return Text.assemble(action, one_line(file.path), " ", summary(file))


def _print_conflict(conflict: FileConflict, wording: Mapping[str, str]) -> None:
    label = "  conflict  ", "bold red"
    if conflict.message:
        detail = ": " + one_line(conflict.message), ""
    else:
        reason = wording.get(conflict.reason) or _CONFLICTS.get(conflict.reason, conflict.reason)
        detail = f" ({reason})", "dim"
    err.print(Text.assemble(label, one_line(conflict.path), detail), soft_wrap=True)
    if conflict.reason in _ADVICE:
        say(_INDENT + _ADVICE[conflict.reason], "dim")
    if is_about_git(conflict):
        say(_INDENT + _GIT_ADVICE, "dim")


def print_losses(overwriting: Rewind) -> None:
    """Show what a dry run with `overwrite` does to the files in conflict."""
    conflicting = {conflict.path for conflict in overwriting.conflicts}
    files = [file for file in overwriting.files if file.path in conflicting and file.patch]
    if files:
        say("Overwriting does this, and the lines marked - are lost until you undo it:", "yellow")
    for file in files:
        err.print(coloured(file.readable_patch or file.patch or ""), soft_wrap=True)


def ask_about_conflicts(preview: Preview[ResultT]) -> Preview[ResultT] | None:
    """Ask what to do about the conflicts. None if the user would rather not go on."""
    overwriting = preview.with_options(on_conflict="overwrite")
    print_losses(overwriting.result)
    count = counted(len(preview.result.conflicts), "conflict")
    answer = ask(f"{count}. [s]kip those files, [o]verwrite them, or Enter to cancel: ").lower()
    if answer in ("s", "skip"):
        return preview.with_options(on_conflict="skip")
    return overwriting if answer in ("o", "overwrite") else None


def confirm_plan(
    question: str, preview: Preview[ResultT], *, has_policy: bool, yes: bool
) -> Preview[ResultT]:
    """Ends the command unless the user agrees. Returns what they agreed to.

    `has_policy` means that a flag has said what to do about conflicts.
    """
    is_open = preview.result.conflicts and not (has_policy or yes)
    if is_open and can_ask():
        if settled := ask_about_conflicts(preview):
            return settled
        raise click.Abort
    if is_open:
        say("To go ahead despite the conflicts, pass --on-conflict skip or overwrite.", "yellow")
    confirm(question, yes=yes)
    return preview


def count_files(done: Rewind) -> str | None:
    """Such as `2 files changed, 1 skipped`. None if there were none of either."""
    moved = {file.path for file in done.files}
    skipped = sum(each.path not in moved and not is_about_git(each) for each in done.conflicts)
    if not (moved or done.conflicts):
        return None
    return f"{counted(len(moved), 'file')} changed" + (f", {skipped} skipped" if skipped else "")
