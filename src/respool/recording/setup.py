"""The files that `respool enable` adds to or changes for each agent, and how they are planned and written."""

import codecs
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Literal

from respool import durability
from respool.config import Settings
from respool.errors import Conflict, SetupError
from respool.recording import hook_settings
from respool.recording.command import UNDO, HookCommand

_MARK = "Written by `respool enable`, and removed by `respool disable`."
_COMMAND_LINE = "const COMMAND = "

# The prompt hook answers this command, so the model reads the text only if that hook did not run.
_UNDO_COMMAND = f"""\
---
# {_MARK}
description: Put back the files that the last turn changed
disable-model-invocation: true
---
Respool's hook did not run, so nothing was undone. Change nothing, and tell me to run `respool doctor`.
"""

# The hook keeps far shorter deadlines of its own. A prompt may be the undo command, which takes what it takes.
_TIMEOUTS = {"SessionStart": 15, "UserPromptSubmit": 600, "Stop": 15, "PostCompact": 15, "SessionEnd": 3}


@dataclass(frozen=True, slots=True)
class HooksFile:
    """A file of the user's, in which we have a hook for each of these events."""

    name: str
    timeouts: Mapping[str, int]

    @property
    def content(self) -> str:
        return f"hooks for {', '.join(self.timeouts)}"

    def enabled(self, text: str | None, command: HookCommand) -> str | None:
        return hook_settings.with_hooks(text, command, self.timeouts)

    def disabled(self, text: str | None) -> str | None:
        return hook_settings.without_hooks(text)

    def command_in(self, text: str | None) -> HookCommand | None:
        return next((each.command for each in hook_settings.entries(text)), None)


@dataclass(frozen=True, slots=True)
class OwnFile:
    """A file that is all ours: a `script` of this package or, without one, Claude Code's undo command."""

    name: str
    content: str
    script: str | None = None

    def enabled(self, text: str | None, command: HookCommand) -> str:
        if text is not None and _MARK not in text:
            raise ValueError("Respool did not write it")
        if self.script is None:
            return _UNDO_COMMAND
        # It holds all its code, so that the agent still starts when Respool is gone.
        code = [
            resources.files(__package__).joinpath(name).read_text() for name in ("bridge.js", self.script)
        ]
        return "\n".join([f"// {_MARK}", f"{_COMMAND_LINE}{json.dumps(command.words)};\n", *code])

    def disabled(self, text: str | None) -> str | None:
        return None if text and _MARK in text else text

    def command_in(self, text: str | None) -> HookCommand | None:
        line = (text or "").partition(_COMMAND_LINE)[2].partition("\n")[0].strip()
        return HookCommand.parse(json.loads(line.removesuffix(";"))) if line else None


@dataclass(frozen=True, slots=True)
class Agent:
    """Where an agent keeps its user's configuration, and our files there. The first holds the hook's command."""

    name: str
    title: str
    variable: str
    default: str
    files: tuple[HooksFile | OwnFile, ...]
    subfolder: str = ""
    undo: str = f"/{UNDO}"

    @property
    def folder(self) -> Path:
        return Path(os.environ.get(self.variable) or self.default, self.subfolder).expanduser().absolute()

    def program(self, settings: Settings) -> list[str] | None:
        """Its own command on PATH, or else the one that the config names."""
        named = next((own.command for name, own in settings.agents.items() if name == self.name), None)
        for first, *rest in filter(None, [[self.name], named]):
            if found := shutil.which(Path(first).expanduser()):
                return [found, *rest]
        return None

    def is_installed(self, settings: Settings) -> bool:
        """An editor's extension, or an alias, leaves only the folder to go by."""
        return self.program(settings) is not None or self.folder.is_dir()


AGENTS = {
    agent.name: agent
    for agent in (
        Agent(
            "claude",
            "Claude Code",
            "CLAUDE_CONFIG_DIR",
            "~/.claude",
            (
                HooksFile("settings.json", _TIMEOUTS | {"StopFailure": 15}),
                OwnFile(f"commands/{UNDO}.md", f"the /{UNDO} command"),
            ),
        ),
        Agent(
            "codex",
            "Codex",
            "CODEX_HOME",
            "~/.codex",
            (HooksFile("hooks.json", _TIMEOUTS | {"Interrupt": 3}),),
            undo=UNDO,  # it refuses slash commands that are not its own
        ),
        Agent(
            "opencode",
            "OpenCode",
            "XDG_CONFIG_HOME",
            "~/.config",
            (OwnFile("plugins/respool.js", "a plugin", "opencode.js"),),
            subfolder="opencode",
        ),
        Agent(
            "pi",
            "Pi",
            "PI_CODING_AGENT_DIR",
            "~/.pi/agent",
            (OwnFile("extensions/respool.js", "an extension", "pi.js"),),
        ),
    )
}


@dataclass(frozen=True, slots=True)
class Change:
    """One file's bytes before and after. None stands for no file."""

    agent: Agent
    file: HooksFile | OwnFile
    before: bytes | None
    after: bytes | None

    @property
    def path(self) -> Path:
        return self.agent.folder / self.file.name

    @property
    def action(self) -> Literal["create", "edit", "delete"]:
        return "create" if self.before is None else "delete" if self.after is None else "edit"


def plan(agent: Agent, command: HookCommand | None) -> list[Change]:
    """What it takes for the agent to run this command, or none of ours."""
    changes = []
    for file in agent.files:
        path = agent.folder / file.name
        before = _read(path)
        try:
            text = _text_of(before)
            edited = file.enabled(text, command) if command else file.disabled(text)
        except (ValueError, RecursionError) as error:
            raise _unusable(path, error) from None
        if edited != text:
            mark = codecs.BOM_UTF8 if before and before.startswith(codecs.BOM_UTF8) else b""
            changes.append(Change(agent, file, before, None if edited is None else mark + edited.encode()))
    return changes


def read_text(path: Path) -> str | None:
    try:
        return _text_of(_read(path))
    except ValueError as error:
        raise _unusable(path, error) from None


def installed_command(agent: Agent) -> HookCommand | None:
    path = agent.folder / agent.files[0].name
    try:
        return agent.files[0].command_in(read_text(path))
    except (ValueError, RecursionError) as error:
        raise _unusable(path, error) from None


def apply(changes: list[Change]) -> None:
    """Write the files, unless one is no longer what the plan was made from."""
    for change in changes:
        if _read(change.path) != change.before:
            raise Conflict(f"{change.path} has changed meanwhile. Try again.", code="plan_changed")
    for change in changes:
        try:
            _write(change)
        except OSError as error:
            raise SetupError(f"Cannot write {change.path}: {error.strerror}.") from None


def _write(change: Change) -> None:
    target = change.path.resolve()  # a link into someone's dotfiles stays a link
    if change.after is None:
        target.unlink()
        if isinstance(change.file, OwnFile):  # an agent would complain of a link to nothing
            change.path.unlink(missing_ok=True)
        if change.path.parent != change.agent.folder:
            with suppress(OSError):  # it holds other files
                change.path.parent.rmdir()
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".respool-", dir=target.parent) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            file.write(change.after)
            file.flush()
            durability.sync(file.fileno())
        if change.before is not None:
            shutil.copymode(target, draft)
        draft.replace(target)


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}. It was left as it is.") from None


def _text_of(content: bytes | None) -> str | None:
    return None if content is None else content.decode("utf-8-sig")


def _unusable(path: Path, error: Exception) -> SetupError:
    reason = str(error)
    if isinstance(error, UnicodeError):
        reason = "it is not UTF-8 text"
    elif isinstance(error, json.JSONDecodeError):
        reason = f"it is not valid JSON at line {error.lineno}, column {error.colno}"
    return SetupError(f"Cannot use {path}: {reason}. It was left as it is.")
