"""Settings for tools: the shell's limits, approval rules and MCP servers."""

import re
import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from respool.config.base import BaseUrl, Section, UserPath, lowered

Decision = Literal["allow", "ask", "deny"]


def _split(words: Any) -> Any:
    return shlex.split(words) if isinstance(words, str) else words


def _literal(path: Any) -> Any:
    if isinstance(path, str) and (not path.strip() or re.search(r"[$*\0]", path)):
        raise ValueError("it must be a path such as ~/.cache/pip, without variables or `*`")
    return path.strip() if isinstance(path, str) else path


ListedPath = Annotated[UserPath, BeforeValidator(_literal)]
# A list, or one string that is split as a shell would split it.
Words = Annotated[tuple[str, ...], Field(min_length=1), BeforeValidator(_split)]
Seconds = Annotated[float, Field(gt=0, le=7 * 86_400)]


class Rule(Section):
    """An approval rule."""

    tool: str = Field(min_length=1)
    """A tool's name, or a glob."""
    prefix: Words | None = None
    """A command's first words."""
    exact: bool = False
    """Whether `prefix` must be the whole command."""
    action: Annotated[Decision, BeforeValidator(lowered)]
    """What happens to a call that fits."""

    @model_validator(mode="after")
    def _exact_needs_words(self) -> Self:
        if self.exact and self.prefix is None:
            raise ValueError("`exact` needs a `prefix`")
        return self


class SandboxSettings(Section):
    """What a sandbox may reach besides its workspace, and the limits of one command with all that it starts."""

    read: list[ListedPath] = []
    """More paths that every sandbox may read."""
    write: list[ListedPath] = []
    """More paths that every sandbox may write. No rewind covers these."""
    max_memory_bytes: int = Field(8 * 2**30, ge=2**24, le=2**60)
    """It is checked four times a second, and a command that is over it is ended.

    Shared memory is not counted; `/dev/shm` holds as much again.
    """
    max_processes: int = Field(4096, ge=8, le=2**60, description="Threads count too.")
    max_file_bytes: int = Field(8 * 2**30, ge=2**10, le=2**60)
    """For each file."""


class ToolSettings(Section):
    rules: list[Rule] = []
    pass_env: list[str] = []
    """Globs for variables that children get although they are named like credentials."""
    shell_seconds: Seconds = 120
    """How long a command may take if the model names no time."""
    max_shell_seconds: Seconds = 3600
    """The longest time that the model may name."""
    max_children: int = Field(
        20, ge=0, description="Child sessions in one run. With 0, there is no `delegate`."
    )
    schedule: Literal["chats", "always", "never"] = Field(
        "chats", description="Which sessions of the built-in agent have the `schedule` tool."
    )
    sandbox: SandboxSettings = SandboxSettings.model_construct()


class McpServerSettings(Section):
    """An MCP server: a program or a URL. The settings that end in `_env` hold names of variables, not secrets."""

    command: Words | None = None
    """The program to start."""
    args: tuple[str, ...] = ()
    """Its arguments."""
    cwd: UserPath | None = None
    """The folder that it starts in."""
    env: dict[str, str] = {}
    """More variables for it."""
    secret_env: dict[str, str] = {}
    """More variables for it, each with the name of the server's variable that holds the value."""

    url: BaseUrl | None = None
    """The address of a server that is not started here."""
    headers: dict[str, str] = {}
    """Headers to send to it."""
    token_env: str | None = None
    """The variable that holds its bearer token."""
    header_env: dict[str, str] = {}
    """More headers, each with the name of the variable that holds the value."""
    allow_request_headers: bool = False
    """Whether a request may bring its own credentials, in place of `headers`, `token_env` and `header_env`."""

    start_seconds: Seconds = 30
    """How long it may take to start."""
    call_seconds: Seconds = 300
    """How long one call may take."""

    @model_validator(mode="after")
    def _have_one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("it needs either `command` or `url`")
        if self.url and (self.args or self.cwd or self.env or self.secret_env):
            raise ValueError("`args`, `cwd`, `env` and `secret_env` go with `command`, not with `url`")
        if self.command and (self.headers or self.token_env or self.header_env):
            raise ValueError("`headers`, `token_env` and `header_env` go with `url`, not with `command`")
        if self.command and self.allow_request_headers:
            raise ValueError("`allow_request_headers` goes with `url`, not with `command`")
        return self

    @property
    def secret_variables(self) -> set[str]:
        return {*self.secret_env.values(), *self.header_env.values(), *filter(None, [self.token_env])}
