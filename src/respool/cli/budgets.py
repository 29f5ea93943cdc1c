"""`respool budgets`."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from respool.cli.keys import ListingGroup, parse_limit
from respool.cli.options import examples, json_option, stacked, targeted, yes_option
from respool.cli.output import confirm, one_line, print_json, print_result, print_table, table, when
from respool.cli.target import ServerTarget
from respool.client.calls import api

_limit_options = stacked(
    click.option("--max-usd", metavar="AMOUNT", help="The most dollars in a period, or `none`."),
    click.option("--max-tokens", metavar="COUNT", help="The most tokens in a period, or `none`."),
    click.option("--warn-at", metavar="SHARE", help="When to warn, as 0.9 or 90%. At first it is 80%."),
)


@click.group(
    cls=ListingGroup,
    epilog=examples("budgets", "budgets create all --max-usd 500 --period month", "budgets delete all"),
)
def budgets() -> None:
    """Limits on what a key, an end user, a workspace or the whole server may spend."""


@budgets.command("list")
@json_option
@targeted
def list_(target: ServerTarget, as_json: bool) -> None:
    """List the budgets, with what is spent. One for each end user shows the user who has spent most."""
    with target.connect() as client:
        found = client.request("GET", api("budgets"))
    if as_json:
        print_json(found)
        return
    rows = table("Name", "Covers", "Period", "Spent", "State", "Resets")
    for budget in found["data"]:
        period = "total" if budget["period"] == "total" else f"{budget['period']}, {budget['tz']}"
        resets = when(budget["resets_at"]) if budget["resets_at"] else ""
        rows.add_row(budget["name"], _covered(budget), period, _spent(budget), budget["state"], resets)
    print_table(rows)


@budgets.command(
    epilog=examples(
        "budgets create ci --key ci --max-usd 20 --period week --tz Europe/Lisbon",
        "budgets create customers --user '*' --max-tokens 200000 --period day",
    )
)
@click.argument("name")
@click.option("--key", metavar="NAME", help="It covers only this key.")
@click.option("--user", metavar="NAME", help="It covers only this end user or, with `*`, each one apart.")
@click.option("--workspace", metavar="DIR", help="It covers only this folder, with all below it.")
@click.option(
    "--period",
    type=click.Choice(["total", "day", "week", "month"], case_sensitive=False),
    help="How often it starts anew. By default it is a total.",
)
@click.option("--tz", metavar="ZONE", help="The time zone in which a period begins. By default UTC.")
@_limit_options
@json_option
@targeted
def create(target: ServerTarget, name: str, as_json: bool, **given: str | None) -> None:
    """Make a budget. Without --key, --user or --workspace, it covers the whole server."""
    if given["workspace"] and target.is_on_this_machine:
        given["workspace"] = str(Path(given["workspace"]).absolute())
    body = {"name": name} | _body(given)
    with target.connect() as client:
        budget = client.request("POST", api("budgets"), json=body)
    print_result(budget, f"Created {name} for {_covered(budget)}: {_spent(budget)} spent.", as_json=as_json)


@budgets.command(epilog=examples("budgets change ci --max-usd 50 --warn-at 90%"))
@click.argument("name")
@_limit_options
@json_option
@targeted
def change(target: ServerTarget, name: str, as_json: bool, **given: str | None) -> None:
    """Replace the limits that are given, and keep the others. Whom it covers and its period cannot change."""
    body = _body(given)
    with target.connect() as client:
        budget = client.request("PATCH", api("budgets", name), json=body)
    print_result(budget, f"Changed {name}: {_spent(budget)} spent.", as_json=as_json)


@budgets.command()
@click.argument("name")
@yes_option
@json_option
@targeted
def delete(target: ServerTarget, name: str, yes: bool, as_json: bool) -> None:
    """Lift a budget. What was spent stays in the usage."""
    confirm(f"Delete the budget {name}?", yes=yes)
    with target.connect() as client:
        deleted = client.request("DELETE", api("budgets", name))
    print_result(deleted, f"Deleted {name}.", as_json=as_json)


def _body(given: dict[str, str | None]) -> dict[str, object]:
    parsers = {"max_usd": parse_limit, "max_tokens": parse_limit, "warn_at": _share}
    return {name: parsers.get(name, str)(typed) for name, typed in given.items() if typed is not None}


def _share(typed: str) -> float:
    text = typed.strip()
    with suppress(ValueError):
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        if 0 < share <= 1:
            return share
    raise click.BadParameter("give a share above 0 and up to 1, such as 0.9 or 90%", param_hint="--warn-at")


def _covered(budget: dict[str, Any]) -> str:
    if budget["name"].startswith("sessions:"):
        return one_line(f"the sessions of {budget['session_key'] or 'one conversation'}")
    parts = [
        budget["key"] and f"key {budget['key']}",
        budget["user"] and ("each end user" if budget["user"] == "*" else f"end user {budget['user']}"),
        budget["workspace"],
    ]
    return one_line(", ".join(filter(None, parts))) or "the whole server"


def _spent(budget: dict[str, Any]) -> str:
    parts = []
    if budget["max_usd"] is not None:
        parts.append(f"${budget['spent_usd']} of ${budget['max_usd']}")
    if budget["max_tokens"] is not None:
        parts.append(f"{budget['spent_tokens']:,} of {budget['max_tokens']:,} tokens")
    return ", ".join(parts)
