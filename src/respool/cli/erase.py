"""`respool erase`."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import click

from respool.cli.lookup import short_id
from respool.cli.options import dry_run_option, examples, json_option, targeted, yes_option
from respool.cli.output import busy, confirm, counted, print_json, say, write
from respool.cli.target import ServerTarget
from respool.cli.terminal.previews import until_current
from respool.client.results import Erasure, Unreachable
from respool.text import listed

_MOST_NAMED = 10
_LOSSES = {
    "content": "The content of",
    "summary": "The summary in",
    "signatures": "A provider's signatures in",
}


@click.command(
    epilog=examples(
        "erase e42", "erase e42 --text -", "erase e42 --text hunter2 --snapshots", "erase --user ana"
    )
)
@click.argument("entry", required=False)
@click.option(
    "--text",
    metavar="TEXT",
    help="Only this string, wherever the entry's sessions hold it. With -, it is asked for or read from a pipe.",
)
@click.option("--user", metavar="NAME", help="An end user: their sessions, their turns and their name.")
@click.option("--snapshots", is_flag=True, help="Also drop the sessions' snapshots of their files.")
@dry_run_option
@yes_option
@json_option
@targeted
def erase(
    target: ServerTarget,
    entry: str | None,
    text: str | None,
    user: str | None,
    snapshots: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Erase an ENTRY, a string in it, or an end user, for good. Sessions go on, and usage totals stay.

    `respool search` shows the ids of entries.
    """
    if (entry is None) == (user is None) or (user is not None and text is not None):
        raise click.UsageError("Give an ENTRY, with or without --text, or else --user.")
    text = _read_secret() if text == "-" else text

    def call(**options: Any) -> Erasure:
        with target.connect() as client, busy("Erasing"):
            if entry is None:
                return client.erase_user(user or "", snapshots=snapshots, **options)
            return client.erase_entry(entry, text=text, snapshots=snapshots, **options)

    def ask_and_erase() -> Erasure:
        planned = call(dry_run=True)
        if any(_lines(planned)):
            _print(planned, say)
            confirm("Erase this? It cannot be undone.", yes=False)
        return call(plan=planned.plan)

    done = call(dry_run=dry_run) if dry_run or yes else until_current(ask_and_erase)
    if as_json:
        print_json(done)
    else:
        _print(done, write)


def _read_secret() -> str:
    """A flag would leave it in the shell's history."""
    if sys.stdin.isatty():
        return str(click.prompt("Text to erase", hide_input=True, err=True))
    return sys.stdin.read().removesuffix("\n")


def _print(erasure: Erasure, show: Callable[[str], None]) -> None:
    lines = list(_lines(erasure))
    heading = "This would be erased:" if erasure.dry_run else "Erased:"
    show("\n  ".join([heading, *lines]) if lines else "There is nothing to erase.")
    for warning in erasure.warnings:
        say(warning.message, "yellow")
    if not erasure.dry_run or show is write:
        show("\n  ".join(["Beyond reach:", *map(_describe, erasure.unreachable)]))


def _describe(place: Unreachable) -> str:
    names = f" ({listed(place.names, _MOST_NAMED, str)})" if place.names else ""
    return place.message.replace("`snapshots`", "--snapshots") + names


def _lines(erasure: Erasure) -> Iterator[str]:
    for loss, words in _LOSSES.items():
        if ids := [entry.id for entry in erasure.entries if entry.lost == loss]:
            yield f"{words} {listed(ids, _MOST_NAMED)}"
    for name, count in erasure.records.items():
        yield f"From {counted(count, 'record')}: {name.replace('_', ' ')}"
    for words, ids in (
        ("In", erasure.sessions),
        ("All of", erasure.deleted_sessions),
        ("The snapshots of", erasure.snapshots_dropped),
    ):
        if ids:
            yield f"{words} {counted(len(ids), 'session')}: {listed(ids, _MOST_NAMED, short_id)}"
