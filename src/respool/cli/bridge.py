"""`respool bridge`."""

import asyncio
import secrets
import signal
import time
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from typing import TypeVar, get_args

import click

from respool.bridges.chat.opening import open_platform
from respool.bridges.chat.platform import Finding, PlatformError
from respool.bridges.chat.server import Connection
from respool.bridges.hosting import configure_logging, host_bridge
from respool.bridges.link import ServerLink
from respool.cli.doctor import print_check
from respool.cli.keys import ListingGroup
from respool.cli.options import examples, json_option, targeted
from respool.cli.output import one_line, print_json, print_result, print_table, say, table, when, write
from respool.cli.target import ServerTarget
from respool.client import ApiError, Client
from respool.client.chat_routes import Pairing
from respool.config.bridges import BridgeName, BridgeSettings
from respool.errors import RespoolError, SetupError
from respool.history.keys import KEY_PREFIX
from respool.store.folder import keep_server_alive

T = TypeVar("T")

# The lease of a bridge that died as it started runs out within this.
PATIENCE_SECONDS = 6.0
_NAMES = click.Choice(get_args(BridgeName), case_sensitive=False)


class _RunningGroup(ListingGroup):
    default_command = "run"


@click.group(
    cls=_RunningGroup,
    epilog=examples(
        "bridge telegram --check", "bridge", "bridge slack --url https://host", "bridge pair 7KQ2M9XD"
    ),
)
def bridge() -> None:
    """Answer in Telegram, Slack or Discord, and choose who may write there. Without a command, this is `run`.

    `respool serve` runs the bridges in its config by itself.
    """


@bridge.command(epilog=examples("bridge", "bridge telegram --check"))
@click.argument("names", metavar="[NAME]...", type=_NAMES, nargs=-1)
@click.option("--check", is_flag=True, help="Only try the bot's token and permissions.")
@targeted
def run(target: ServerTarget, names: tuple[BridgeName, ...], check: bool) -> None:
    """Run bridges until Ctrl-C. NAME is telegram, slack or discord; by default, all that the config has.

    With --url, RESPOOL_TOKEN is the server's token, or the key bridge-NAME.
    """
    configured = target.settings.bridges
    chosen = {name: configured.get(name, BridgeSettings()) for name in names} or configured
    if not chosen:
        raise SetupError("The config has no bridge. Add one such as [bridges.telegram], or name one here.")
    configure_logging()
    if not asyncio.run(_check_all(chosen) if check else _run_all(target, chosen)):
        raise SystemExit(1)


@bridge.command(epilog=examples("bridge pair 7KQ2M9XD"))
@click.argument("code")
@json_option
@targeted
def pair(target: ServerTarget, code: str, as_json: bool) -> None:
    """Let in the sender to whom the bot gave CODE. They can then do all that their chat is allowed."""
    with target.connect() as client:
        pairing = client.confirm_pairing(code)
    print_result(pairing, f"Paired {_described(pairing)}.", as_json=as_json)


@bridge.command()
@json_option
@targeted
def pairings(target: ServerTarget, as_json: bool) -> None:
    """List the senders who wait with a code, and those who are paired."""
    with target.connect() as client:
        found = client.list_pairings()
    if as_json:
        print_json(found)
    elif found.data:
        rows = table("Bridge", "Sender", "Name", "Status", "Code", "Since")
        for each in found.data:
            since = when(each.paired_at or each.created_at)
            rows.add_row(each.bridge, each.sender, one_line(each.name), each.status, each.code or "", since)
        print_table(rows)
    else:
        write("Nobody is paired or waiting. The bot gives a code to a stranger who writes to it.")


@bridge.command(epilog=examples("bridge unpair telegram 123456789"))
@click.argument("name", metavar="NAME", type=_NAMES)
@click.argument("sender")
@json_option
@targeted
def unpair(target: ServerTarget, name: str, sender: str, as_json: bool) -> None:
    """Shut a paired sender out of the bridge NAME, or refuse one who waits. Their sessions stay."""
    with target.connect() as client:
        pairing = client.unpair(name, sender)
    print_result(pairing, f"Removed {_described(pairing)}.", as_json=as_json)


def _described(pairing: Pairing) -> str:
    name = f" ({one_line(pairing.name)})" if pairing.name else ""
    return f"{pairing.bridge} sender {pairing.sender}{name}"


async def _check_all(chosen: dict[BridgeName, BridgeSettings]) -> bool:
    is_ok = True
    for name, settings in chosen.items():
        for finding in await _findings(name, settings):
            print_check(
                {"ok": "ok", "warning": "--", "failed": "bad"}[finding.status], f"{name}: {finding.text}"
            )
            is_ok &= finding.status != "failed"
    return is_ok


async def _findings(name: str, settings: BridgeSettings) -> list[Finding]:
    try:
        platform = open_platform(name, settings)
        try:
            return await platform.check()
        finally:
            await platform.close()
    except (RespoolError, PlatformError) as error:
        return [Finding("failed", str(error))]


async def _run_all(target: ServerTarget, chosen: dict[BridgeName, BridgeSettings]) -> bool:
    """One that has to end leaves the others running. A signal ends them all, and is no failure."""
    with (
        nullcontext() if target.url else keep_server_alive(target.settings.data),
        closing(ServerLink(target.settings, target.url, target.config)) as link,
        suppress(asyncio.CancelledError),
    ):
        running = asyncio.gather(*(_run_one(target, link, *each) for each in chosen.items()))
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, running.cancel)
        await running
        return False
    return True


async def _run_one(target: ServerTarget, link: ServerLink, name: str, settings: BridgeSettings) -> None:
    holder = secrets.token_hex(8)
    try:
        connection = await _connection(target, link, name, settings, holder)
        say(f"Starting the {name} bridge. Ctrl-C ends it.", "dim")
        await host_bridge(name, settings, connection, holder)
    except (RespoolError, ApiError) as error:
        say(f"respool: The {name} bridge is off. {error.message}")


async def _connection(
    target: ServerTarget, link: ServerLink, name: str, settings: BridgeSettings, holder: str
) -> Connection:
    """The server's token is used only here, to get the bridge its key."""
    token = target.settings.token.get_secret_value() if target.settings.token else ""
    if target.url and token.startswith(KEY_PREFIX):
        await _once_free(link, lambda client: client.renew_bridge_lease(name, holder))
    else:
        await asyncio.to_thread(link.connect)
        for folder in (settings.needs["workspaces"] or ()) if link.is_shared else ():
            await link.grant(folder)
        key = await _once_free(link, lambda client: client.issue_bridge_key(name, holder, settings.needs))
        if key.kept:
            say(f"The key {key.name} keeps the {' and '.join(key.kept)} that its operator set.", "yellow")
        token = key.secret

    async def connection() -> tuple[str, str]:
        # A server that an operator started is waited for, since one of ours would keep it from its folder.
        client = await asyncio.to_thread(link.connect, may_start=link.is_shared)
        return client.url, token

    return connection


async def _once_free(link: ServerLink, take_lease: Callable[[Client], T]) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return await link.call(take_lease)
        except ApiError as error:
            if error.code != "bridge_running" or time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.25)
