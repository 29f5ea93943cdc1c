"""What an agent's tools have left running. It ends with the agent's process."""

from dataclasses import dataclass, field

from respool.processes.tree import Descendant, ProcessTree


@dataclass(slots=True)
class BackgroundWork:
    """Tells it from the agent's own processes, which are those that live once the agent has started."""

    tree: ProcessTree | None = None
    _own_pids: set[int] = field(default_factory=set)

    async def note_start(self) -> None:
        self._own_pids = {each.pid for each in await self._living()}

    async def commands(self) -> list[str]:
        return sorted({each.command for each in await self._living() if each.pid not in self._own_pids})

    async def _living(self) -> list[Descendant]:
        return await self.tree.descendants() if self.tree else []
