"""The external agents, by name. A driver is imported when it is first needed."""

from pkgutil import resolve_name

from respool.agents.driver import Driver
from respool.errors import InvalidRequest
from respool.history.sessions import BUILTIN

DRIVERS = {
    "pi": "respool.agents.pi.driver:PiDriver",
    "codex": "respool.agents.codex.driver:CodexDriver",
    "opencode": "respool.agents.opencode.driver:OpenCodeDriver",
    "claude": "respool.agents.claude.driver:ClaudeDriver",
}


def driver_of(agent: str) -> type[Driver]:
    """A driver's module must import without the agent's optional packages."""
    if agent not in DRIVERS:
        message = f"There is no agent named {agent!r}. There are: {', '.join([BUILTIN, *DRIVERS])}."
        raise InvalidRequest(message, param="agent", code="agent_not_found")
    driver: type[Driver] = resolve_name(DRIVERS[agent])
    return driver
