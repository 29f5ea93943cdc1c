"""The instructions and tools that the built-in agent has for one native run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from respool.agents.builtin.prompt import FOR_A_CHILD, instructions_for
from respool.config import Settings
from respool.history.keys import Caller
from respool.history.runs import Notice
from respool.history.sessions import Session, Worktree
from respool.models.request import Setup, ToolSpec
from respool.sessions.core import access
from respool.sessions.core.sandboxes import repository_around
from respool.store.db.database import Database
from respool.tools.base import Tool
from respool.tools.builtin import workspace_tools
from respool.tools.delegate import Delegate
from respool.tools.history import history_tools
from respool.tools.mcp.instructions import with_instructions
from respool.tools.scope import ToolContext
from respool.tools.skills.catalog import Catalog
from respool.tools.skills.tool import LoadSkill


@dataclass(frozen=True, slots=True)
class Kit:
    """What a run shares with its child sessions. It holds only the tools that the session's owner was granted."""

    instructions: str
    own: list[Tool]
    served: list[Tool]
    may_delegate: bool
    warnings: list[Notice]
    # Those that bind the session itself to something, which a child session does not get.
    lasting: Sequence[Tool] = ()

    @classmethod
    def gather(
        cls,
        settings: Settings,
        session: Session,
        owner: Caller,
        scope: ToolContext | None,
        own_instructions: str | None,
        served: Sequence[Tool],
        window: int | None,
    ) -> Self:
        """This blocks."""
        top = repository_around(scope.workspace, owner, Worktree.of(session)) if scope else None
        catalog = Catalog(settings, scope, top, window)
        if access.allows_tool(owner, LoadSkill.name):
            may_see_home = not session.owner_id or settings.skills.home_for_keys
            catalog.search(with_home=settings.skills.home and may_see_home)
        own = workspace_tools(_showing_skills(scope, catalog)) if scope else []
        if catalog.skills:
            own.append(LoadSkill(catalog))
        return cls(
            instructions_for(session.workspace, own_instructions, catalog.listing(), settings.data),
            access.granted_tools(owner, own),
            access.granted_tools(owner, served),
            bool(scope and settings.tools.max_children and access.allows_tool(owner, Delegate.name)),
            catalog.warnings(),
        )

    def for_child(self) -> Self:
        return replace(self, instructions=f"{self.instructions}\n\n{FOR_A_CHILD}")

    def tools(self, db: Database, session_id: int, delegate: Delegate | None) -> list[Tool]:
        """Each session searches only its own history."""
        delegating = [delegate] if delegate and self.may_delegate else []
        lasting = self.lasting if delegate else ()
        return [*self.own, *history_tools(db, session_id), *delegating, *lasting, *self.served]

    def setup(self, tools: list[Tool]) -> Setup:
        specs = tuple(ToolSpec(tool.name, tool.description, tool.parameters) for tool in tools)
        return Setup(with_instructions(self.instructions, tools), specs)


def _showing_skills(scope: ToolContext, catalog: Catalog) -> ToolContext:
    """A skill's scripts must be in sight of the shell. The project's already are."""
    sandbox = scope.sandbox
    if sandbox is None:
        return scope
    outside = [skill.folder for skill in catalog.skills.values() if not skill.is_in_project]
    folders = [folder for folder in outside if not sandbox.can_change(folder)]
    return replace(scope, sandbox=replace(sandbox, read=(*sandbox.read, *folders)))
