"""`respool keys`."""

import math
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from respool.cli.options import examples, json_option, sandbox_option, stacked, targeted, yes_option
from respool.cli.output import (
    confirm,
    counted,
    one_line,
    print_json,
    print_result,
    print_table,
    say,
    table,
    when,
)
from respool.cli.target import ServerTarget
from respool.client.calls import api
from respool.config.retention import parse_seconds
from respool.errors import Conflict

_NO_LIMIT = "none"
_LIMITS = ("max_usd", "max_runs", "requests_per_minute", "tokens_per_minute")

_grant_options = stacked(
    click.option(
        "--workspace", "workspaces", metavar="DIR", multiple=True, help="It may work under this folder."
    ),
    click.option(
        "--tool", "tools", metavar="NAME", multiple=True, help="It may use this tool, or pattern of tools."
    ),
    click.option("--agent", "agents", metavar="NAME", multiple=True, help="It may run this external agent."),
    sandbox_option(help="The least sandbox that its sessions get. They can never leave it."),
    click.option("--max-usd", metavar="AMOUNT", help="The most that it may spend in all, or `none`."),
    click.option("--max-runs", metavar="COUNT", help="The most runs that it may have at once, or `none`."),
    click.option(
        "--model",
        "models",
        metavar="NAME",
        multiple=True,
        help="It may use only such models, by name or pattern. `*` allows all.",
    ),
    click.option("--requests-per-minute", metavar="COUNT", help="A limit on its requests, or `none`."),
    click.option("--tokens-per-minute", metavar="COUNT", help="A limit on its tokens, or `none`."),
    click.option(
        "--expires", metavar="WHEN", help="A time from now such as 30d, a date such as 2030-01-31, or `none`."
    ),
)


class ListingGroup(click.Group):
    """A group that runs its `list` if no command is named."""

    default_command = "list"

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        names_one = bool(args) and args[0] in (*self.commands, *ctx.help_option_names)
        return super().parse_args(ctx, args if names_one else [self.default_command, *args])


@click.group(cls=ListingGroup, epilog=examples("keys", "keys create ci --max-usd 20", "keys revoke ci"))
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
    rows = table("Name", "Created", "Spent", "Runs", "A minute", "Expires", "Granted")
    for key in found["data"]:
        rows.add_row(*_cells(key))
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
    _print_secret(key, as_json=as_json)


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


@keys.command(epilog=examples("keys rotate ci", "keys rotate ci --grace 1d"))
@click.argument("name")
@click.option("--grace", metavar="TIME", help="How long the old secret still works, such as 10min or 1d.")
@yes_option
@json_option
@targeted
def rotate(target: ServerTarget, name: str, grace: str | None, yes: bool, as_json: bool) -> None:
    """Give a key a new secret, and print it. The key keeps its sessions, its spend and its grants."""
    try:
        grace_seconds = math.ceil(parse_seconds(grace)) if grace else 0
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--grace") from None
    if not grace_seconds:
        confirm(f"The secret that {name} has now will stop working at once. Go on?", yes=yes)
    with target.connect() as client:
        key = client.request("POST", api("keys", name, "rotate"), json={"grace_seconds": grace_seconds})
    _print_secret(key, as_json=as_json)
    if key["grace_until"]:
        say(f"The old secret works until {when(key['grace_until'])}.", "dim")
    if key["state"] == "expired":
        say(f"The key has expired. Extend it with `respool keys change {name} --expires`.", "yellow")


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


def _cells(key: dict[str, Any]) -> list[str]:
    spent = f"${key['spent_usd']}" + (f" of ${key['max_usd']}" if key["max_usd"] else "")
    # An older server's keys lack the fields that are read with `get`.
    rates = {noun: key.get(f"{noun}s_per_minute") for noun in ("request", "token")}
    models = ["no model"] if key.get("models") == [] else key.get("models") or []
    sandbox = [] if key.get("sandbox", "off") == "off" else [f"sandbox: {key['sandbox']}"]
    grants = one_line(", ".join(key["workspaces"] + key["tools"] + key["agents"] + models + sandbox))
    return [
        key["name"],
        when(key["created_at"]),
        spent,
        str(key["max_runs"] or ""),
        ", ".join(counted(count, noun) for noun, count in rates.items() if count),
        when(key["expires_at"]) if key.get("expires_at") else "",
        "revoked" if key["revoked_at"] else "expired" if key.get("state") == "expired" else grants,
    ]


def _print_secret(key: dict[str, Any], *, as_json: bool) -> None:
    if key["secret"] is None:  # the client had to send its request again
        raise Conflict(f"The answer with the secret was lost. Run `respool keys rotate {key['name']}`.")
    print_result(key, key["secret"], as_json=as_json)
    if not as_json:
        say("Keep it now: it cannot be shown again.", "dim")


def _body(target: ServerTarget, granted: dict[str, Any]) -> dict[str, Any]:
    body: dict[str, Any] = {
        name: [each for each in granted[name] if each]
        for name in ("workspaces", "tools", "agents", "models")
        if granted[name]
    }
    if "workspaces" in body and target.is_on_this_machine:
        body["workspaces"] = [str(Path(each).absolute()) for each in body["workspaces"]]
    if "*" in granted["models"]:
        body["models"] = None
    if granted["sandbox"]:
        body["sandbox"] = granted["sandbox"]
    if granted["expires"] is not None:
        body["expires_at"] = _expiry(granted["expires"].strip())
    return body | {name: parse_limit(granted[name]) for name in _LIMITS if granted[name]}


def _expiry(typed: str) -> int | None:
    """In seconds since the epoch. A date or a time without a zone is local."""
    if typed.lower() == _NO_LIMIT:
        return None
    with suppress(ValueError):
        return math.ceil(time.time() + parse_seconds(typed))
    with suppress(ValueError):
        return int(datetime.fromisoformat(typed).timestamp())
    advice = "give a time from now such as 12h or 30d, a date such as 2030-01-31 or 2030-01-31T18:00, or none"
    raise click.BadParameter(advice, param_hint="--expires")


def parse_limit(typed: str) -> int | str | None:
    """What is not a number goes to the server as it is, which says what is wrong with it."""
    text = typed.strip().removeprefix("$")
    if text.lower() == _NO_LIMIT:
        return None
    return int(text) if text.isdecimal() else text
