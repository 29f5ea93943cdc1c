"""Formats tokens and money for people. What is unknown is never shown as zero."""

from decimal import Decimal

from rich.table import Column

from respool.cli.lookup import short_id
from respool.cli.output import counted, one_line, print_table, say, short_path, table
from respool.client.results import Group, Total, Usage

_FIGURES = ("Calls", "Input", "Cache read", "Cache write", "Output", "Cost")


def dollars(amount: Decimal | None) -> str:
    if amount is None:
        return "unknown"
    if 0 < amount < Decimal("0.0001"):
        return "<$0.0001"
    return f"${amount:,.4f}" if 0 < amount < 1 else f"${amount:,.2f}"


def cost_of(total: Total) -> str:
    """With a plus if some calls have no price."""
    return dollars(total.cost_usd) + ("+" if total.calls_without_price and total.cost_usd is not None else "")


def print_usage(usage: Usage, groupings: list[str]) -> None:
    if not usage.total.calls:
        say("No model call is on record for that.")
        return
    names = [Column(name.capitalize(), overflow="fold") for name in groupings]
    rows = table(*names, *(Column(name, justify="right", no_wrap=True) for name in _FIGURES))
    for group in usage.groups:
        rows.add_row(*(_key(group, name) for name in groupings), *_figures(group))
    if len(usage.groups) != 1:
        label = ["Total", *[""] * len(groupings)][: len(groupings)]
        rows.add_row(*label, *_figures(usage.total), style="bold")
    print_table(rows)
    for count, what in (
        (usage.total.calls_without_usage, "tokens"),
        (usage.total.calls_without_price, "price"),
    ):
        if count:
            say(f"Not in the sums: the unknown {what} of {counted(count, 'call')}.", "dim")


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
