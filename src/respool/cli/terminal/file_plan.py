"""Shows what a rewind or a merge would do to the files, and asks about its conflicts."""

from collections.abc import Mapping

import click
from rich.text import Text

from respool.cli.output import confirm, counted, err, one_line, say
from respool.cli.terminal.keyboard import ask, can_ask
from respool.cli.terminal.patches import coloured, summary
from respool.client.going_back import Preview, ResultT
from respool.client.results import FileConflict, MovedFile, Rewind
from respool.client.wording import CONFLICTS, advice_on, uncovered_rows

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
    for label, text in uncovered_rows(plan):
        say(f"  {label:<9} {one_line(text)}", "yellow")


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
        reason = wording.get(conflict.reason) or CONFLICTS.get(conflict.reason, conflict.reason)
        detail = f" ({reason})", "dim"
    err.print(Text.assemble(label, one_line(conflict.path), detail), soft_wrap=True)
    for advice in advice_on(conflict):
        say(_INDENT + advice, "dim")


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
