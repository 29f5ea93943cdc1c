"""The session that `chat` and `run` talk in: a new one, or one that goes on."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

import click

from respool.cli.lookup import find_session, session_option, short_id
from respool.cli.moved_folders import follow_project
from respool.cli.options import sandbox_option, stacked, user_option
from respool.cli.output import say
from respool.cli.target import ServerTarget
from respool.client import ApiError, Client
from respool.client.calls import given
from respool.client.opening import after_rotations
from respool.client.results import Session
from respool.client.routes import SandboxMode
from respool.errors import InvalidRequest
from respool.history.users import stored_name

_options = stacked(
    click.option(
        "-c", "--continue", "continues", is_flag=True, help="Go on in this folder's latest session."
    ),
    session_option(help="Go on in this session."),
    click.option(
        "-m",
        "--model",
        metavar="NAME",
        help="Such as ollama/qwen3.  [default: the server's, or the agent's own]",
    ),
    click.option(
        "-w",
        "--workspace",
        metavar="DIR",
        type=click.Path(path_type=Path),
        help="Where the agent works.  [default: the current folder]",
    ),
    click.option(
        "--approval",
        type=click.Choice(["ask", "auto"], case_sensitive=False),
        help="Whether the session asks before it writes or runs anything.  [default: ask]",
    ),
    sandbox_option(
        help="With workspace, commands can write only there. With offline, they have no network either.  "
        "[default: the server's]"
    ),
    user_option(help="The end user that the session is for."),
)


@dataclass(frozen=True, slots=True)
class SessionChoice:
    """The flags that choose a session. `open` makes it or finds it."""

    continues: bool
    name: str | None
    agent: str | None
    model: str | None
    workspace: Path | None
    approval: Literal["ask", "auto"] | None
    sandbox: SandboxMode | None
    user: str | None

    @property
    def is_new(self) -> bool:
        return not self.continues and self.name is None

    def open(self, target: ServerTarget, client: Client) -> Session:
        return self._create(target, client) if self.is_new else self._reopen(target, client)

    def mention_sandbox(self, session: Session) -> None:
        """Point out the sandbox to somebody who turns approvals off, and has not chosen to do without one."""
        if (
            self.approval == "auto"
            and self.sandbox is None
            and session.workspace
            and session.sandbox == "off"
        ):
            say(
                "With no sandbox, the agent can do all that you can. --sandbox workspace confines it.",
                "yellow",
            )

    def _create(self, target: ServerTarget, client: Client) -> Session:
        create = functools.partial(
            client.create_session,
            agent=self.agent,
            model=self.model,
            approval=self.approval,
            sandbox=self.sandbox,
            user=self.user,
        )
        if not target.is_on_this_machine:
            return create(workspace=self.workspace)
        follow_project(client)
        folder = (self.workspace or Path.cwd()).resolve()
        try:
            target.grant(client, folder)
            return create(workspace=folder)
        except ApiError as error:
            if self.workspace or error.code != "workspace_not_allowed":
                raise
            say(f"The agent gets no files and no shell. {error.message}", "yellow")
            return create()

    def _reopen(self, target: ServerTarget, client: Client) -> Session:
        session = find_session(client, self.name)
        session = after_rotations(client, session)
        if session.reset and session.key == self.name:
            session = client.reset_session(session.id, if_due=True)
        if self.agent not in (None, session.agent):
            command = f"respool fork {short_id(session.id)} --agent {self.agent}"
            raise InvalidRequest(f"This session's agent is {session.agent}. To go on with another: {command}")
        if session.user and self.user is not None and stored_name(self.user) != session.user:
            raise InvalidRequest(
                "This session is another end user's. `respool sessions --user NAME` lists those of one user."
            )
        target.admit(client, session)
        changes = given(model=self.model, approval=self.approval, sandbox=self.sandbox, user=self.user)
        return client.update_session(session.id, **changes) if changes else session


def choice_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that choose a session, and passes them as `choice`. `--agent` is the command's to add."""

    @functools.wraps(command)
    def with_choice(**options: Any) -> None:
        choice = SessionChoice(*(options.pop(field.name, None) for field in fields(SessionChoice)))
        if choice.continues and choice.name is not None:
            raise click.UsageError("Give --continue or --session, not both.")
        if choice.workspace and not choice.is_new:
            raise click.UsageError(
                "A session keeps its workspace. `respool fork --workspace` makes one that works elsewhere."
            )
        command(choice=choice, **options)

    return _options(with_choice)


def discard_if_unused(client: Client, session: Session) -> bool:
    """Delete a new session that had no run, so that `--continue` and `rewind` do not take it for the latest."""
    is_unused = not client.list_runs(session.id, limit=1).data
    if is_unused:
        client.delete_session(session.id)
    return is_unused


def folder_for_fork(target: ServerTarget, client: Client, session: Session, agent: str | None) -> Path | None:
    """The current folder, if an external agent is to go on from a session that has none, such as an import."""
    if session.workspace or (agent or session.agent) == "builtin" or not target.is_on_this_machine:
        return None
    target.grant(client, Path.cwd())
    return Path.cwd()
