"""`respool enable` and `respool disable`."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from respool.cli.options import config_option, dry_run_option, examples, stacked, yes_option
from respool.cli.output import confirm, print_json, say, short_path, write
from respool.config import load_settings
from respool.errors import RespoolError, SetupError
from respool.recording import setup
from respool.recording.command import HookCommand
from respool.recording.health import obstacle
from respool.recording.setup import AGENTS, Agent, Change

_options = stacked(
    click.option(
        "--agent",
        "names",
        type=click.Choice(list(AGENTS), case_sensitive=False),
        multiple=True,
        help="Can be repeated.  [default: all that are installed]",
    ),
    dry_run_option,
    yes_option,
    click.option("--json", "as_json", is_flag=True, help="Print the changes as JSON."),
    click.option(
        "--data",
        metavar="DIR",
        type=click.Path(path_type=Path),
        help="The data folder that the hooks record in.",
    ),
    config_option,
)


@click.command(epilog=examples("enable", "enable --agent claude --agent codex --yes"))
@_options
def enable(
    names: tuple[str, ...], dry_run: bool, yes: bool, as_json: bool, data: Path | None, config: Path | None
) -> None:
    """Record every turn that you take in Claude Code, Codex, OpenCode or Pi, with its files and its cost.

    It adds hooks to each agent's configuration for your user. It shows what will change, and asks.
    """
    with _errors_as_json(as_json):
        named_config = config or os.environ.get("RESPOOL_CONFIG")
        config = Path(named_config).expanduser().absolute() if named_config else None
        settings = load_settings(config, data=data)
        agents = _named(names) or [each for each in AGENTS.values() if each.is_installed(settings)]
        if not agents:
            raise SetupError(
                f"None of {', '.join(AGENTS)} is installed. Install one, or name it with --agent."
            )
        folder = settings.data.absolute()
        commands = {each.name: HookCommand(sys.executable, each.name, folder, config) for each in agents}
        changes = [change for each in agents for change in setup.plan(each, commands[each.name])]
        if not as_json:
            _print_plan(agents, changes, "set up", "is already set up")
            write(f"The hooks run {short_path(sys.executable)}, and record in {short_path(str(folder))}.")
        if changes and not dry_run:
            confirm("Make these changes?", yes=yes)
            setup.apply(changes)
        obstacles = [] if dry_run else list(filter(None, (obstacle(each, settings) for each in agents)))
    warnings = [advice for _, advice in obstacles]
    if as_json:
        print_json(_body(agents, changes, dry_run) | {"data": str(folder), "warnings": warnings})
    elif not dry_run:
        if changes:
            say("Done. An agent that is open now is recorded once you start it again.")
        for agent in agents:
            say(f"To undo a turn's changes in {agent.title}, type {agent.undo}", "dim")
        for warning in warnings:
            say(warning, "yellow")


@click.command(epilog=examples("disable", "disable --agent codex --yes"))
@_options
def disable(
    names: tuple[str, ...], dry_run: bool, yes: bool, as_json: bool, data: Path | None, config: Path | None
) -> None:
    """Take out what `respool enable` added, whichever data folder it named. What was recorded stays."""
    with _errors_as_json(as_json):
        agents = _named(names) or list(AGENTS.values())
        changes = [change for each in agents for change in setup.plan(each, None)]
        if not as_json:
            _print_plan(agents, changes, "remove", "is not recorded")
        if changes and not dry_run:
            confirm("Make these changes?", yes=yes)
            setup.apply(changes)
    if as_json:
        print_json(_body(agents, changes, dry_run))
    elif changes and not dry_run:
        say("Done. An agent that is open now may be recorded until it exits.")


@contextmanager
def _errors_as_json(as_json: bool) -> Iterator[None]:
    try:
        yield
    except RespoolError as error:
        if as_json:
            print_json(
                {"error": {name: getattr(error, name) for name in ("message", "type", "param", "code")}}
            )
        raise


def _named(names: Sequence[str]) -> list[Agent]:
    return [agent for agent in AGENTS.values() if agent.name in names]


def _print_plan(agents: list[Agent], changes: list[Change], verb: str, otherwise: str) -> None:
    for agent in agents:
        own = [change for change in changes if change.agent is agent]
        write(agent.title if own else f"{agent.title} {otherwise}.")
        for change in own:
            write(f"  {change.action:6} {short_path(str(change.path))}: {verb} {change.file.content}")


def _body(agents: list[Agent], changes: list[Change], dry_run: bool) -> dict[str, object]:
    """Without the files' content, since settings may hold keys."""
    listed = [{"agent": each.agent.name, "path": str(each.path), "action": each.action} for each in changes]
    return {"agents": [agent.name for agent in agents], "changes": listed, "dry_run": dry_run}
