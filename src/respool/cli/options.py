"""The options that commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from respool.cli.output import print_json
from respool.cli.target import ServerTarget
from respool.client import ApiError
from respool.errors import RespoolError, SetupError

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

json_option = click.option("--json", "as_json", is_flag=True, help="Print the body of the matching route.")
config_option = click.option(
    "--config", metavar="FILE", type=click.Path(path_type=Path), help="A TOML file of settings."
)
yes_option = click.option("-y", "--yes", is_flag=True, help="Go ahead without asking.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Only show what would change.")
user_option = functools.partial(click.option, "--user", metavar="NAME")
SANDBOX_MODES = ("off", "workspace", "offline")
sandbox_option = functools.partial(
    click.option, "--sandbox", type=click.Choice(SANDBOX_MODES, case_sensitive=False)
)
on_conflict_option = functools.partial(
    click.option, "--on-conflict", type=click.Choice(["fail", "skip", "overwrite"], case_sensitive=False)
)

# The server's advice names a request's fields, which are flags here.
_FLAGS = {
    '`git: "restore"`': "--git restore",
    "`on_conflict`": "--on-conflict",
    "`force`": "--force",
    "`worktree`": "--worktree",
    "needs `max_usd`, `max_tokens`": "needs --max-usd, --max-tokens",
}


def targeted(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--data`, `--url` and `--config`, and passes them as `target`. A server's refusal ends the command."""

    @click.option(
        "--data",
        metavar="DIR",
        type=click.Path(path_type=Path),
        help="A data folder, with or without a server running on it.",
    )
    @click.option("--url", metavar="URL", help="A remote server. Its token is RESPOOL_TOKEN.")
    @config_option
    @functools.wraps(command)
    def with_target(data: Path | None, url: str | None, config: Path | None, **options: Any) -> None:
        if data and url:
            raise click.UsageError("Give --data or --url, not both.")
        try:
            _require_current_folder()
            command(target=ServerTarget.named(data, url, config), **options)
        except (ApiError, RespoolError) as error:
            if options.get("as_json"):
                fields = {name: getattr(error, name) for name in ("message", "type", "param", "code")}
                print_json({"error": fields | error.details})
            raise RespoolError(_with_flags(error.message)) from error

    return with_target


def _require_current_folder() -> None:
    """It may have been a worktree that was deleted with its session."""
    try:
        Path.cwd()
    except FileNotFoundError:
        raise SetupError("The current folder no longer exists. Change to another one.") from None


def _with_flags(message: str) -> str:
    for field, flag in _FLAGS.items():
        message = message.replace(field, flag)
    return message


def stacked(*decorators: Decorator) -> Decorator:
    """One decorator that does what these would do, written above each other."""
    return lambda command: functools.reduce(lambda inner, wrap: wrap(inner), reversed(decorators), command)


def examples(*lines: str) -> str:
    """A command's `epilog`."""
    return "\b\nExamples:\n" + "\n".join(f"  respool {line}" for line in lines)
