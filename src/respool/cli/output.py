"""Printing, asking, and writing files. Results go to standard output, and all else to standard error."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text
from rich.theme import Theme

from respool import durability
from respool.cli.sanitize import safe_json_text, visible
from respool.client.results import Result
from respool.errors import InvalidRequest, SetupError
from respool.text import counted as counted

if TYPE_CHECKING:
    from rich.table import Column, Table

# Without backgrounds, it suits light and dark terminals alike.
_THEME = Theme(
    {
        "markdown.code": "cyan",
        "markdown.code_block": "none",
        "markdown.h1": "bold underline",
        "markdown.h2": "bold",
    }
)


class _SafeConsole(Console):
    """A console that reads no markup and shows control characters. Style with `rich.text.Text`."""

    def __init__(self, *, stderr: bool) -> None:
        super().__init__(stderr=stderr, markup=False, emoji=False, highlight=False, theme=_THEME)

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        for segment in super().render(renderable, options):
            yield segment if segment.control else Segment(visible(segment.text), segment.style)


out = _SafeConsole(stderr=False)
err = _SafeConsole(stderr=True)


def say(text: str, style: str | None = None) -> None:
    """Print a remark for the person at the terminal, on standard error."""
    err.print(visible(text), style=style, soft_wrap=True)


def write(text: str) -> None:
    """Print a result, with its lines and tabs as they are."""
    click.echo(visible(text), nl=not text.endswith("\n"))


def print_json(body: Result | Mapping[str, Any]) -> None:
    click.echo(safe_json_text(body.to_json() if isinstance(body, Result) else body))


def print_result(body: Result | Mapping[str, Any], text: str, *, as_json: bool) -> None:
    if as_json:
        print_json(body)
    else:
        write(text)


def table(*columns: str | Column) -> Table:
    from rich.table import Table  # slow to load, and most commands print none

    return Table(*columns, box=None, pad_edge=False, header_style="dim")


def print_table(rows: Table) -> None:
    """Print a table. In a pipe nothing is cut to fit."""
    if out.is_terminal:
        out.print(rows)
        return
    for line in out.render_lines(rows, out.options.update_width(10_000), pad=False):
        click.echo("".join(segment.text for segment in line).rstrip())


def confirm(question: str, *, yes: bool) -> None:
    """Ends the command unless the user agrees. Call it with no connection open: that may hold the data folder."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise InvalidRequest(
            "Nothing was changed, since there is no terminal to ask at. Pass --yes to go ahead."
        )
    click.confirm(visible(question), abort=True, err=True)


def busy(activity: str) -> AbstractContextManager[object]:
    """A spinner, if someone is watching."""
    return err.status(Text(activity), spinner_style="cyan") if err.is_interactive else nullcontext()


@contextmanager
def without_spinners() -> Iterator[None]:
    """For as long as something else draws at the bottom of the terminal."""
    was_interactive, err.is_interactive = err.is_interactive, False
    try:
        yield
    finally:
        err.is_interactive = was_interactive


def one_line(text: str) -> str:
    return visible(" ".join(text.split()))


def short_path(path: str) -> str:
    home = os.path.expanduser("~")  # noqa: PTH111  (`Path.home` raises for a user without one)
    return f"~{path.removeprefix(home)}" if f"{path}/".startswith(f"{home}/") else path


def when(seconds: int) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M")


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """An empty, private draft, which takes the place of `path` only once it is complete and on the disk."""
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout
            yield path
            return
        with tempfile.TemporaryDirectory(prefix=".respool-", dir=path.parent) as folder:
            draft = Path(folder, "draft")
            draft.touch(0o600)
            yield draft
            with draft.open("rb") as file:
                durability.sync(file.fileno())
            draft.replace(path)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None
