"""Prints what several agents made of one task, side by side."""

from collections.abc import Callable
from functools import partial

from rich.table import Column, Table
from rich.text import Text

from respool.cli.lookup import short_id
from respool.cli.output import counted, one_line, out, print_table, say, write
from respool.cli.sanitize import visible
from respool.cli.terminal.follower import why_unfinished
from respool.cli.terminal.parallel_runs import Attempt
from respool.cli.terminal.patches import coloured, readable, summary
from respool.client.results import FileDiff
from respool.client.wording import cost_of

_NARROWEST_COLUMN = 36
_PATCHED_FILES = 10
_PATCH_LINES = 30
_LISTED_FILES = 40


def print_comparison(attempts: list[Attempt]) -> None:
    """The answers and patches first, so that the figures are what stays on the screen."""
    paths = sorted({file.path for attempt in attempts for file in _files(attempt)})
    _print_side_by_side("Answer", attempts, _answer)
    for path in paths[:_PATCHED_FILES]:
        _print_side_by_side(path, attempts, partial(_patch, path=path))
    write("")
    print_table(_figures(attempts, paths))


def print_next_steps(attempts: list[Attempt], flags: str) -> None:
    for attempt in attempts:
        for remark in _remarks(attempt):
            say(f"{attempt.label}: {remark}", "yellow")
        if attempt.run and attempt.run.status == "waiting":
            say(f"To answer it: respool chat --session {short_id(attempt.session.id)}{flags}")
    say(
        "\n`respool diff SESSION` shows a whole diff, and `respool sessions delete SESSION` removes a worktree.",
        "dim",
    )
    say("To take one agent's changes into this folder:")
    for attempt in attempts:
        note = ", which changed no file" if attempt.diff and not attempt.diff.data else ""
        say(f"  respool merge {short_id(attempt.session.id)}{flags}  # {one_line(attempt.label)}{note}")


def _print_side_by_side(title: str, attempts: list[Attempt], cell_of: Callable[[Attempt], Text]) -> None:
    """In a terminal that is too narrow for that, one below the other."""
    out.print(Text(f"\n{one_line(title)}", "bold"), soft_wrap=True)
    is_narrow = out.is_terminal and out.width < _NARROWEST_COLUMN * len(attempts)
    for group in [[attempt] for attempt in attempts] if is_narrow else [attempts]:
        columns = (Column(one_line(attempt.label), overflow="fold", ratio=1) for attempt in group)
        rows = Table(*columns, box=None, pad_edge=False, header_style="cyan", expand=out.is_terminal)
        rows.add_row(*map(cell_of, group))
        print_table(rows)


def _figures(attempts: list[Attempt], paths: list[str]) -> Table:
    columns = (Column(one_line(attempt.label), overflow="fold") for attempt in attempts)
    rows = Table(Column("", overflow="fold"), *columns, box=None, pad_edge=False, header_style="cyan")
    figures = {"Status": _status, "Time": _time, "Cost": _cost, "Tokens": _tokens, "Changed": _changed}
    for name, figure in figures.items():
        rows.add_row(Text(name, "dim"), *map(figure, attempts))
    for path in paths[:_LISTED_FILES]:
        rows.add_row(f"  {one_line(path)}", *(_change(attempt, path) for attempt in attempts))
    if len(paths) > _LISTED_FILES:
        rows.add_row(f"  and {len(paths) - _LISTED_FILES:,} more")
    return rows


def _files(attempt: Attempt) -> list[FileDiff]:
    return attempt.diff.data if attempt.diff else []


def _file(attempt: Attempt, path: str) -> FileDiff | None:
    return next((file for file in _files(attempt) if file.path == path), None)


def _answer(attempt: Attempt) -> Text:
    text = attempt.run.output_text.strip() if attempt.run else ""
    return Text(visible(text)) if text else Text("(none)", "dim")


def _patch(attempt: Attempt, path: str) -> Text:
    file = _file(attempt, path)
    if file is None:
        return Text("(unchanged)" if attempt.diff else "(unknown)", "dim")
    _, start, hunks = readable(file).partition("\n@@")
    if not hunks:
        return Text.assemble((f"{file.status} ", "dim"), summary(file))
    lines = (start + hunks).strip("\n").split("\n")
    text = coloured("\n".join(lines[:_PATCH_LINES]))
    if len(lines) > _PATCH_LINES:
        text.append(f"\n… {counted(len(lines) - _PATCH_LINES, 'more line')}", "dim")
    return text


def _change(attempt: Attempt, path: str) -> Text:
    file = _file(attempt, path)
    return (summary(file) or Text(file.status)) if file else Text()


def _status(attempt: Attempt) -> str:
    if attempt.run is None:
        return "not started"
    if attempt.error:
        return "unknown"
    return "cut short" if attempt.run.status == "completed" and attempt.run.reason else attempt.run.status


def _time(attempt: Attempt) -> str:
    if attempt.seconds is None:
        return "unknown"
    minutes, seconds = divmod(attempt.seconds, 60)
    if minutes:
        return f"{minutes} min {seconds} s"
    return f"{seconds} s" if seconds else "<1 s"


def _cost(attempt: Attempt) -> str:
    return cost_of(attempt.usage) if attempt.usage else "unknown"


def _tokens(attempt: Attempt) -> str:
    usage = attempt.usage
    if usage is None or usage.calls_without_usage == usage.calls:
        return "unknown"
    count = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens + usage.output_tokens
    return f"{count:,}{'+' if usage.calls_without_usage else ''}"


def _changed(attempt: Attempt) -> str:
    return counted(len(attempt.diff.data), "file") if attempt.diff else "unknown"


def _remarks(attempt: Attempt) -> list[str]:
    if attempt.error or attempt.run is None:
        return [attempt.error.message] if attempt.error else []
    uncovered = attempt.diff.uncovered if attempt.diff else []
    remarks = [warning.message for warning in attempt.run.warnings]
    remarks += [f"{one_line(path)} may differ too: no snapshot holds it." for path in uncovered]
    return [*remarks, *filter(None, [why_unfinished(attempt.run)])]
