"""`respool acp`."""

import asyncio
import os
import stat
from contextlib import closing, nullcontext
from importlib.util import find_spec
from typing import Literal

import click

from respool.bridges.link import ServerLink
from respool.cli.options import examples, sandbox_option, targeted
from respool.cli.output import say
from respool.cli.target import ServerTarget
from respool.client.routes import NewSession, SandboxMode
from respool.errors import SetupError, how_to_install
from respool.store.folder import keep_server_alive


@click.command(epilog=examples("acp", "acp --agent codex", "acp --approval auto --sandbox workspace"))
@click.option("--agent", metavar="NAME", help="The agent of new sessions.  [default: builtin]")
@click.option(
    "-m", "--model", metavar="NAME", help="Their model.  [default: the server's, or the agent's own]"
)
@click.option(
    "--approval",
    type=click.Choice(["ask", "auto"], case_sensitive=False),
    help="Whether they ask before they write or run anything.  [default: ask]",
)
@sandbox_option(help="Their sandbox, and the least that a loaded session gets.  [default: the server's]")
@targeted
def acp(
    target: ServerTarget,
    agent: str | None,
    model: str | None,
    approval: Literal["ask", "auto"] | None,
    sandbox: SandboxMode | None,
) -> None:
    """Be the agent of an editor, over the Agent Client Protocol. No server needs to be running.

    The editor starts this command, and talks to it on standard input and output.
    """
    if find_spec("acp") is None:
        raise SetupError(f"Editors need the protocol's SDK. {how_to_install('acp')}")
    _require_pipes()
    from respool.bridges.acp.agent import serve

    settings = NewSession(agent=agent, model=model, approval=approval, sandbox=sandbox)
    with (
        nullcontext() if target.url else keep_server_alive(target.settings.data),
        closing(ServerLink(target.settings, target.url, target.config)) as link,
    ):
        asyncio.run(serve(link, settings))


def _require_pipes() -> None:
    """An event loop cannot wait on a file."""
    for handle in (0, 1):
        mode = os.fstat(handle).st_mode
        if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(handle)):
            raise SetupError(
                "Standard input and output must be pipes. This command is for an editor to start."
            )
    if os.isatty(0):
        say("This waits for an editor, and Ctrl-D leaves. `respool chat` is for the terminal.", "dim")
