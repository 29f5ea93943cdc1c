"""Whether each agent's recording works, for `respool doctor`."""

import os
import subprocess
from dataclasses import dataclass
from typing import Literal

from respool.config import Settings
from respool.errors import SetupError
from respool.recording import codex_trust, hook_settings, setup
from respool.recording.command import HookCommand
from respool.recording.failures import Failure, last_failure
from respool.recording.setup import Agent

Status = Literal[
    "not_installed",
    "not_enabled",
    "enabled",
    "unreadable",
    "python_gone",
    "other_data",
    "outdated",
    "hooks_disabled",
    "untrusted",
    "trust_unknown",
    "failing",
]

_START_SECONDS = 20


@dataclass(frozen=True, slots=True)
class Health:
    """One agent's recording. It works if its `status` is `enabled`."""

    agent: str
    title: str
    status: Status
    advice: str | None
    last_failure: Failure | None


def check_recording(settings: Settings) -> list[Health]:
    """This blocks: it starts the hooks' Python, and Codex."""
    found = []
    for agent in setup.AGENTS.values():
        try:
            status, advice = _check(agent, settings)
        except SetupError as error:
            status, advice = "unreadable", error.message
        failure = last_failure(settings.data, agent.name)
        if status == "enabled" and failure and not failure.is_over:
            status = "failing"
        found.append(Health(agent.name, agent.title, status, advice, failure))
    return found


def _check(agent: Agent, settings: Settings) -> tuple[Status, str | None]:
    command = setup.installed_command(agent)
    enable = f"`respool enable --agent {agent.name}`"
    if command is None:
        return (
            ("not_enabled", f"Turn it on with {enable}.")
            if agent.is_installed(settings)
            else ("not_installed", None)
        )
    if not _starts(command):
        return "python_gone", f"Its hooks run {command.python}, which is gone or lacks Respool. Run {enable}."
    if command.data.resolve() != settings.data.resolve():
        return (
            "other_data",
            f"It is recorded in {command.data}. To record it here, run {enable} with this --data.",
        )
    if setup.plan(agent, command):
        return "outdated", f"Its hooks were edited, or are another version's. Run {enable}."
    return obstacle(agent, settings) or ("enabled", None)


def obstacle(agent: Agent, settings: Settings) -> tuple[Status, str] | None:
    """Why the agent itself will not run hooks that are in place."""
    if agent.name == "claude":
        path = agent.folder / "settings.json"
        if hook_settings.parse(setup.read_text(path)).get("disableAllHooks"):
            return "hooks_disabled", f"Claude Code runs no hooks, since `disableAllHooks` is set in {path}."
    if agent.name == "opencode" and os.environ.get("OPENCODE_PURE", "").lower() in ("1", "true"):
        return "hooks_disabled", "OpenCode loads no plugins, since OPENCODE_PURE is set."
    return _codex_obstacle(agent.program(settings)) if agent.name == "codex" else None


def _codex_obstacle(program: list[str] | None) -> tuple[Status, str] | None:
    hooks = codex_trust.our_hooks(program) if program else None
    if hooks is None:
        return "trust_unknown", f"Codex could not be asked about its hooks. {codex_trust.HOW_TO_TRUST}"
    if not hooks or not all(hook.get("enabled") for hook in hooks):
        return (
            "hooks_disabled",
            "Respool's hooks are off in Codex. See /hooks, and `features.hooks` in its config.",
        )
    if any(hook.get("trustStatus") not in ("trusted", "managed") for hook in hooks):
        return "untrusted", codex_trust.HOW_TO_TRUST
    return None


def _starts(command: HookCommand) -> bool:
    """Whether the hook program runs. For an agent that Respool drives, it does nothing."""
    try:
        done = subprocess.run(
            command.words,
            env=os.environ | {"RESPOOL_DRIVEN": "1"},
            input=b"",
            capture_output=True,
            timeout=_START_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0
