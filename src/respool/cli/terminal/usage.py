"""Formats tokens and money for people. What is unknown is never shown as zero."""

from rich.table import Column

from respool.cli.lookup import short_id
from respool.cli.output import counted, one_line, out, print_table, say, short_path, table
from respool.client.results import Group, Total, Usage
from respool.client.wording import cost_of

_FIGURES = ("Calls", "Input", "Cache read", "Cache write", "Output", "Cost")
# A narrower terminal would cut the figures, so there each gets a line.
_TABLE_WIDTH = 64


def print_usage(usage: Usage, groupings: list[str]) -> None:
    if not usage.total.calls:
        say("No model call is on record for that.")
        return
    rows = [([_key(group, name) for name in groupings], _figures(group)) for group in usage.groups]
    has_total = len(usage.groups) != 1
    if has_total:
        rows.append((["Total", *[""] * len(groupings)][: len(groupings)], _figures(usage.total)))
    if out.is_terminal and out.width < _TABLE_WIDTH:
        _print_stacked(rows)
    else:
        names = [Column(name.capitalize(), overflow="fold") for name in groupings]
        grid = table(*names, *(Column(name, justify="right", no_wrap=True) for name in _FIGURES))
        for keys, figures in rows:
            grid.add_row(*keys, *figures)
        grid.rows[-1].style = "bold" if has_total else None
        print_table(grid)
    for count, what in (
        (usage.total.calls_without_usage, "tokens"),
        (usage.total.calls_without_price, "price"),
    ):
        if count:
            say(f"Not in the sums: the unknown {what} of {counted(count, 'call')}.", "dim")


def _print_stacked(rows: list[tuple[list[str], list[str]]]) -> None:
    for keys, figures in rows:
        out.print(" ".join(keys), style="bold")
        for name, figure in zip(_FIGURES, figures, strict=True):
            out.print(f"  {name:<12}{figure:>13}")


def _key(group: Group, name: str) -> str:
    value = getattr(group, name) or ("(token)" if name == "key" else "none")
    if name == "workspace":
        value = short_path(value)
    return short_id(value) if name == "session" else one_line(value)


def _figures(total: Total) -> list[str]:
    tokens = (total.input_tokens, total.cache_read_tokens, total.cache_write_tokens, total.output_tokens)
    is_known = total.calls_without_usage < total.calls
    return [
        f"{total.calls:,}",
        *(f"{count:,}" if is_known else "unknown" for count in tokens),
        cost_of(total),
    ]
