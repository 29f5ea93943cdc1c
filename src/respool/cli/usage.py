"""`respool usage`."""

import re
import time

import click

from respool.cli.local_zone import local_zone
from respool.cli.lookup import find_session, session_option
from respool.cli.options import examples, json_option, targeted, user_option
from respool.cli.output import print_json, write
from respool.cli.target import ServerTarget
from respool.cli.terminal.usage import print_usage
from respool.client import Client
from respool.errors import NotFound

_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


@click.command(
    epilog=examples(
        "usage --since 7d",
        "usage --by agent,model",
        "usage --by user",
        "usage --by day --since 2026-01-01 --csv > usage.csv",
    )
)
@click.option(
    "--by",
    "--group-by",
    "by",
    metavar="NAMES",
    multiple=True,
    help="Any of day, model, agent, session, purpose, key, user and workspace, joined by commas.  "
    "[default: day in a table, else none]",
)
@session_option(help="Only this session.")
@user_option(help="Only this end user's calls.")
@click.option("--since", metavar="WHEN", help="A date, a time, or an age such as 12h or 30d.")
@click.option("--until", metavar="WHEN", help="Up to, and not including, this.")
@click.option(
    "--tz", metavar="ZONE", help="Where days begin, such as Europe/Paris.  [default: this machine's zone]"
)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@json_option
@targeted
def usage(
    target: ServerTarget,
    by: tuple[str, ...],
    name: str | None,
    user: str | None,
    since: str | None,
    until: str | None,
    tz: str | None,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Report tokens and cost. Each real model call counts once, also after its session is deleted."""
    if as_csv and as_json:
        raise click.UsageError("Give --csv or --json, not both.")
    groupings = list(dict.fromkeys(" ".join(by).lower().replace(",", " ").split()))
    groupings = groupings or ([] if as_csv or as_json else ["day"])
    query = {"user": user, "since": _moment(since), "until": _moment(until), "tz": tz or local_zone()}
    with target.reading() as client:
        query["session"] = None if name is None else _session_id(client, name)
        if as_csv:
            params = query | {"group_by": groupings, "format": "csv"}
            text = client.fetch("/api/usage", params).decode()
        else:
            report = client.get_usage(group_by=groupings, **query)
    if as_csv:
        write(text)
    elif as_json:
        print_json(report)
    else:
        print_usage(report, groupings)


def _session_id(client: Client, name: str) -> str:
    """The id that `name` means. A deleted session is known only to the ledger, by its whole id."""
    try:
        return find_session(client, name).id
    except NotFound:
        if re.fullmatch(r"ses_\w{24}", name):
            return name
        raise


def _moment(text: str | None) -> str | None:
    if age := re.fullmatch(r"([0-9]{1,9}) *([mhdw])", (text or "").strip().lower()):
        return str(max(int(time.time()) - int(age[1]) * _SECONDS[age[2]], 0))
    return text
