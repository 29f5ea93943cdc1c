"""The external agents by name, and which of them this machine can run."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from respool.agents.acp.driver import driver_for
from respool.agents.acp.profiles import PRESETS, profile_of
from respool.agents.external.driver import AgentError, Driver, Product
from respool.config import Settings
from respool.config.agents import AgentSettings
from respool.errors import InvalidRequest, how_to_install
from respool.history.sessions import BUILTIN
from respool.processes.environment import Variables, agent_environment, child_environment
from respool.text import one_line

DRIVERS = {
    "pi": "respool.agents.pi.driver:PiDriver",
    "codex": "respool.agents.codex.driver:CodexDriver",
    "opencode": "respool.agents.opencode.driver:OpenCodeDriver",
    "claude": "respool.agents.claude.driver:ClaudeDriver",
}

_VERSION = re.compile(r"\d+\.\d+\.\d+")

# By command, and by when its program last changed. Asking takes some agents seconds.
_versions: dict[tuple[tuple[str, ...], int], str] = {}


@dataclass(frozen=True, slots=True)
class Installation:
    """An external agent as this machine has it."""

    agent: str
    product: Product
    command: tuple[str, ...] | None = None  # None if it was not found
    version: str | None = None
    problem: AgentError | None = None  # why it cannot run, and what to do

    @property
    def advice(self) -> str | None:
        return self.problem.message if self.problem else None


def agent_names(settings: Settings) -> list[str]:
    return list(dict.fromkeys([*DRIVERS, *PRESETS, *settings.agents]))


def require_known(settings: Settings, agent: str, param: str = "agent") -> None:
    if agent not in agent_names(settings):
        message = (
            f"There is no agent named {agent!r}. There are: {', '.join([BUILTIN, *agent_names(settings)])}."
        )
        raise InvalidRequest(message, param=param, code="agent_not_found")


def driver_of(settings: Settings, agent: str) -> type[Driver]:
    """The agent's driver, imported on first use. Its module must import without its optional packages."""
    require_known(settings, agent)
    if agent not in DRIVERS:
        return driver_for(profile_of(agent, settings_of(settings, agent)))
    driver: type[Driver] = resolve_name(DRIVERS[agent])
    return driver


def starts_afresh(settings: Settings, agent: str) -> bool:
    """Whether a rewind or a fork gives an external agent a new conversation. One that left the config was ACP."""
    return agent not in agent_names(settings) or not driver_of(settings, agent).product.copies_conversation


def settings_of(settings: Settings, agent: str) -> AgentSettings:
    return settings.agents.get(agent) or AgentSettings()


def environment_of(
    settings: Settings, agent: str, source: Variables, *, is_for_key: bool = False
) -> dict[str, str]:
    """What the agent gets of `source`. An API key's gets no credentials but the providers'. This blocks."""
    passed = agent_environment(settings, source)
    if is_for_key:
        passed = child_environment(settings, passed, keep_provider_keys=True)
    own = settings_of(settings, agent).env
    withheld = driver_of(settings, agent).withheld(passed | own)
    passed = {name: value for name, value in passed.items() if name not in withheld}
    return passed | own | {"RESPOOL_DRIVEN": "1"}


def installation(settings: Settings, agent: str, environment: Variables) -> Installation:
    """Find the agent's program and check its version, with what `environment_of` gave. This blocks."""
    driver, own = driver_of(settings, agent), settings_of(settings, agent)
    product = driver.product
    path = environment.get("PATH", os.defpath)
    command = own.command or driver.find(path)
    program = shutil.which(Path(command[0]).expanduser(), path=path) if command else None
    if product.extra and not command:
        return Installation(agent, product, problem=_needs_extra(product, product.extra))
    if not (command and program):
        how = f"Install it with `{product.install}`" if product.install else "Install it"
        advice = f"{how}, or set `agents.{agent}.command` in the config."
        missing = f"There is no program {command[0]}" if command else f"{product.title} is not installed"
        problem = AgentError(f"{missing}. {advice}", code="agent_not_installed")
        return Installation(agent, product, problem=problem)
    command = (os.path.abspath(program), *command[1:])  # noqa: PTH100 - a link must stay a link
    if extra := driver.missing_package():
        return Installation(agent, product, command, problem=_needs_extra(product, extra))
    if product.oldest is None:
        return Installation(agent, product, command, driver.version_of(Path(command[0])))
    try:
        version = _version_of(product, command, environment, own.start_seconds)
    except AgentError as error:
        return Installation(agent, product, command, problem=error)
    return Installation(agent, product, command, version, _too_old(product, version))


def _version_of(
    product: Product, command: tuple[str, ...], environment: Mapping[str, str], seconds: float
) -> str:
    try:
        key = command, Path(command[0]).stat().st_ctime_ns
        if key in _versions:
            return _versions[key]
        done = subprocess.run(
            [*command, "--version"],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=seconds,
        )
        said = (done.stdout or done.stderr).decode(errors="replace")
        if done.returncode == 0 and (found := _VERSION.search(said)):
            if not _too_old(product, found[0]):  # an update may leave a launcher as it was
                _versions[key] = found[0]
            return found[0]
    except (OSError, subprocess.TimeoutExpired) as error:
        said = str(error)
    message = f"{product.title} does not tell its version. Reinstall it with `{product.install}`."
    raise AgentError(f"{message} It said: {one_line(said, 500) or 'nothing.'}", code="agent_broken")


def _needs_extra(product: Product, extra: str) -> AgentError:
    message = f"Respool needs its `{extra}` extra to drive {product.title}. {how_to_install(extra)}"
    return AgentError(message, code="agent_not_installed")


def _too_old(product: Product, version: str) -> AgentError | None:
    assert product.oldest
    have, need = ([int(number) for number in each.split(".")] for each in (version, product.oldest))
    if have >= need:
        return None
    message = f"{product.title} {version} is too old. Get {product.oldest} or later with `{product.install}`."
    return AgentError(message, code="agent_too_old")
