"""`respool keys`."""

from pathlib import Path
from typing import Any

import click

from respool.cli.options import examples, json_option, stacked, targeted, yes_option
from respool.cli.output import (
    confirm,
    one_line,
    print_json,
    print_result,
    print_table,
    say,
    table,
    when,
    write,
)
from respool.cli.target import ServerTarget
from respool.client.calls import api

_NO_LIMIT = "none"


_grant_options = stacked(
    click.option(
        "--workspace", "workspaces", metavar="DIR", multiple=True, help="It may work under this folder."
    ),
    click.option(
        "--tool", "tools", metavar="NAME", multiple=True, help="It may use this tool, or pattern of tools."
    ),
    click.option("--agent", "agents", metavar="NAME", multiple=True, help="It may run this external agent."),
    click.option("--max-usd", metavar="AMOUNT", help="The most that it may spend in all, or `none`."),
    click.option("--max-runs", metavar="COUNT", help="The most runs that it may have at once, or `none`."),
)


class _Keys(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Run `list` if no command is named."""
        names_one = bool(args) and args[0] in (*self.commands, *ctx.help_option_names)
        return super().parse_args(ctx, args if names_one else ["list", *args])


@click.group(cls=_Keys, epilog=examples("keys", "keys create ci --max-usd 20", "keys revoke ci"))
def keys() -> None:
    """Named keys. Each sees only its own sessions and usage, and uses only what it was granted."""


@keys.command("list")
@json_option
@targeted
def list_(target: ServerTarget, as_json: bool) -> None:
    """List the keys, with what each has spent."""
    with target.connect() as client:
        found = client.request("GET", api("keys"))
    if as_json:
        print_json(found)
        return
    rows = table("Name", "Created", "Spent", "Runs", "Granted")
    for key in found["data"]:
        spent = f"${key['spent_usd']}" + (f" of ${key['max_usd']}" if key["max_usd"] else "")
        grants = ", ".join(key["workspaces"] + key["tools"] + key["agents"])
        granted = "revoked" if key["revoked_at"] else one_line(grants)
        rows.add_row(key["name"], when(key["created_at"]), spent, str(key["max_runs"] or ""), granted)
    print_table(rows)


@keys.command(epilog=examples("keys create dev --workspace /srv/app --tool read --tool 'github__*'"))
@click.argument("name")
@_grant_options
@json_option
@targeted
def create(target: ServerTarget, name: str, as_json: bool, **granted: Any) -> None:
    """Make a key, and print its secret. Only a hash of that is stored."""
    with target.connect() as client:
        key = client.request("POST", api("keys"), json={"name": name} | _body(target, granted))
    if as_json:
        print_json(key)
    else:
        write(key["secret"] or "")
        say("Keep it now: it cannot be shown again.", "dim")


@keys.command(epilog=examples("keys change ci --max-usd 50"))
@click.argument("name")
@_grant_options
@json_option
@targeted
def change(target: ServerTarget, name: str, as_json: bool, **granted: Any) -> None:
    """Replace the grants or limits that are given, and keep the others. An empty value takes all of a kind back."""
    with target.connect() as client:
        key = client.request("PATCH", api("keys", name), json=_body(target, granted))
    print_result(key, f"Changed {name}.", as_json=as_json)


@keys.command()
@click.argument("name")
@yes_option
@json_option
@targeted
def revoke(target: ServerTarget, name: str, yes: bool, as_json: bool) -> None:
    """Refuse a key from now on. Its sessions and its usage stay."""
    confirm(f"Revoke the key {name} for good?", yes=yes)
    with target.connect() as client:
        key = client.request("DELETE", api("keys", name))
    print_result(key, f"Revoked {name}.", as_json=as_json)


def _body(target: ServerTarget, granted: dict[str, Any]) -> dict[str, Any]:
    body = {
        name: [each for each in granted[name] if each]
        for name in ("workspaces", "tools", "agents")
        if granted[name]
    }
    if "workspaces" in body and target.is_on_this_machine:
        body["workspaces"] = [str(Path(each).absolute()) for each in body["workspaces"]]
    return body | {name: _limit(granted[name]) for name in ("max_usd", "max_runs") if granted[name]}


def _limit(typed: str) -> int | str | None:
    text = typed.strip().removeprefix("$")
    if text.lower() == _NO_LIMIT:
        return None
    return int(text) if text.isdecimal() else text
