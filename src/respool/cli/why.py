"""`respool why`."""

import os
import re
from pathlib import Path

import click
from rich.text import Text

from respool.cli.moved_folders import follow_project
from respool.cli.options import examples, json_option, targeted
from respool.cli.output import counted, one_line, out, print_json, say, short_path, when
from respool.cli.target import ServerTarget
from respool.client import ApiError, Client
from respool.client.results import Why, WhyLines, WhyTurn
from respool.client.wording import dollars
from respool.text import clean

_WITH_LINES = re.compile(r"(.+):([0-9]{1,9})(?:-([0-9]{1,9}))?", re.DOTALL)
_NO_TURN = {"no_run": "no run wrote this", "unknown": "author unknown"}


@click.command(epilog=examples("why src/app.py", "why src/app.py:42", "why src/app.py:40-60 --json"))
@click.argument("place", metavar="FILE[:LINE[-LINE]]", type=click.Path(readable=False))
@json_option
@targeted
def why(target: ServerTarget, place: str, as_json: bool) -> None:
    """Show the turns that wrote a file or some of its lines, with their prompt, agent and cost.

    If a file's own name ends like a line number and it is gone, put a colon after it.
    """
    name, line, end_line = _split(place)
    path = str(Path(name).absolute()) if target.is_on_this_machine else name
    if clean(path) != path:
        raise click.UsageError("The file's path is not valid UTF-8.")
    with target.connect() as client:
        follow_project(client)
        answer = _ask(target, client, path, line, end_line)
    if as_json:
        print_json(answer)
    else:
        _print(answer)


def _split(place: str) -> tuple[str, int | None, int | None]:
    """A file that exists under the whole name wins over reading its end as lines."""
    if os.path.lexists(place):
        return place, None, None
    match = _WITH_LINES.fullmatch(place)
    if match is None:
        return place.removesuffix(":"), None, None
    line, end_line = int(match[2]), int(match[3]) if match[3] else None
    if line < 1 or (end_line is not None and end_line < line):
        raise click.UsageError("Lines count from 1, and a range goes from its first line to its last.")
    return match[1], line, end_line


def _ask(target: ServerTarget, client: Client, path: str, line: int | None, end_line: int | None) -> Why:
    """The server asks for a root only if a session has worked there, so none is granted without need."""
    try:
        return client.why(path, line=line, end_line=end_line)
    except ApiError as error:
        if error.code != "workspace_not_allowed" or target.url:
            raise
    for folder in Path(os.path.realpath(Path(path).parent), "_").parents:
        for session in client.list_sessions(workspace=folder, archived="any", limit=1).data:
            target.admit(client, session)
    return client.why(path, line=line, end_line=end_line)


def _print(answer: Why) -> None:
    labels = [_label(each) for each in answer.lines]
    width = max(map(len, labels), default=0)
    digits = len(str(answer.lines[-1].end)) if answer.lines else 0
    listing = Text()
    for label, each in zip(labels, answer.lines, strict=True):
        for number, text in enumerate(each.text, each.start):
            listing.append(f"{label:{width}}", "dim" if each.turn is None else "cyan")
            listing.append(f"  {number:>{digits}}  ", "dim")
            listing.append(f"{text}\n")
    if answer.lines:
        out.print(listing, soft_wrap=True, end="")
    for index, turn in enumerate(answer.turns):
        if index or answer.lines:
            out.print()
        _print_turn(index, turn)
    if not (answer.turns or answer.lines):
        out.print("No recorded turn changed this file.")
    for warning in answer.warnings:
        say(warning.message, "yellow")


def _label(lines: WhyLines) -> str:
    return _NO_TURN.get(lines.origin, lines.origin) if lines.turn is None else f"[{lines.turn + 1}]"


def _print_turn(index: int, turn: WhyTurn) -> None:
    did = f"renamed from {short_path(turn.renamed_from)}" if turn.renamed_from else turn.change
    facts = [when(turn.created_at), turn.agent, turn.model, _cost(turn), did]
    if turn.line_count is not None:
        facts.append(counted(turn.line_count, "line") if turn.line_count else "none of these lines")
    if turn.rolled_back:
        facts.append("rewound")
    heading = Text.assemble((f"[{index + 1}] ", "cyan"), (one_line(turn.prompt or "(no prompt)"), "bold"))
    out.print(heading, soft_wrap=True)
    out.print(f"    {' · '.join(filter(None, facts))}", soft_wrap=True)
    if turn.session_id:
        place = [turn.session_id, turn.run_id, turn.session_title and one_line(turn.session_title)]
        out.print(f"    {' · '.join(filter(None, place))}", style="dim", soft_wrap=True)
    for note in turn.notes:
        out.print(f"    {note.message}", style="yellow", soft_wrap=True)


def _cost(turn: WhyTurn) -> str:
    if turn.cost_usd is None:
        return "cost unknown"
    return f"{'at least ' if turn.calls_without_price else ''}{dollars(turn.cost_usd)}"
