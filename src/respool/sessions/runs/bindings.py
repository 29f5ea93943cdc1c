"""Holds an allowed call to the files that its user saw, from their answer until the call writes."""

import asyncio
import time

from respool.sessions.runs.proposals import FileState, Proposal
from respool.tools.files import FileRefused

# How long a call that was let go may take to write, before we take it to have failed.
_LANDING_SECONDS = 2.0
_POLL_SECONDS = 0.05


class Bindings:
    """The plans that one run's calls were allowed with."""

    def __init__(self) -> None:
        self._current: tuple[Proposal, str] | None = None
        self._lands_by: dict[tuple[str, str], float] = {}
        self._one_at_a_time = asyncio.Lock()

    def forget(self) -> None:
        self._current = None

    async def holds(self, proposal: Proposal, plan: str) -> bool:
        """Whether the call may go now.

        An agent may run calls side by side, so an earlier one's write to the same file is waited for.
        """
        async with self._one_at_a_time:
            while True:
                sight = await asyncio.to_thread(proposal.look)
                if proposal.plan(sight) != plan:
                    return False
                versions = [_version(state) for state in sight.values()]
                if all(self._lands_by.get(each, 0) < time.monotonic() for each in versions):
                    break
                await asyncio.sleep(_POLL_SECONDS)
            self._lands_by |= dict.fromkeys(versions, time.monotonic() + _LANDING_SECONDS)
            self._current = proposal, plan
            return True

    def require_unchanged(self) -> None:
        """The last look of a built-in tool, just before it writes. This blocks."""
        if self._current:
            proposal, plan = self._current
            if proposal.plan(proposal.look()) != plan:
                raise FileRefused(
                    "changed after the user allowed this, so nothing was written. Read it again"
                )


def _version(state: FileState) -> tuple[str, str]:
    return str(state.real), state.identity
