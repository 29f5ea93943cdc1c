"""Completes session ids in a shell."""

import click
from click.shell_completion import CompletionItem

from respool.cli.output import one_line
from respool.cli.target import Target
from respool.client import ApiError
from respool.errors import RespoolError


def session_ids(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    """Complete a session's id in a shell."""
    target = Target.named(*map(context.params.get, ("data", "url", "config")))
    try:
        if not (target.url or target.settings.data.exists()):
            return []
        with target.connect() as client:
            found = client.list_sessions(id_prefix=None if "ses_".startswith(typed) else typed).data
    except (ApiError, RespoolError):  # a complaint would land in the middle of the command line
        return []
    return [CompletionItem(each.id, help=one_line(each.title or "")) for each in found]
