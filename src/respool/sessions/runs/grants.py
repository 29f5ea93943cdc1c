"""What "always" has allowed: for a session, or for its project."""

from typing import Literal

from pydantic import TypeAdapter

from respool.config.tools import Rule
from respool.errors import InvalidRequest, NotFound
from respool.history.sessions import Session, Worktree
from respool.sessions.core.lookups import session_named
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import project_grants, sessions
from respool.store.tables.project_grants import ProjectGrant

Scope = Literal["session", "project"]

_RULES = TypeAdapter(list[Rule])


def granted_in(session: Session) -> list[Rule]:
    return _RULES.validate_json(session.granted or "[]")


def rule_of(grant: ProjectGrant) -> Rule:
    return Rule.model_validate_json(grant.rule)


def in_force(tx: Transaction, session: Session) -> list[Rule]:
    return [*granted_in(session), *map(rule_of, _of_project(tx, session))]


def add(tx: Transaction, session: Session, rules: list[Rule], scope: Scope) -> None:
    if scope == "session":
        granted = granted_in(session)
        granted += [rule for rule in rules if rule not in granted]
        sessions.update(tx, session.id, granted=_RULES.dump_json(granted).decode())
        return
    project = _project_of(session)
    if project is None:
        message = "This session has no workspace, so nothing can be allowed for its project."
        raise InvalidRequest(message, param="scope", code="no_workspace")
    for rule in rules:
        project_grants.add(tx, session.owner_id or 0, project, rule.model_dump_json())


async def list_for_projects(db: Database, session_uid: str | None) -> list[ProjectGrant]:
    """Those that hold in a session or, without one, all that the caller may see."""
    if session_uid is None:
        return await db.read(project_grants.of_caller)
    return await db.read(lambda tx: _of_project(tx, session_named(tx, session_uid)))


async def revoke(db: Database, grant_id: int) -> None:
    if not await db.write(lambda tx: project_grants.remove(tx, grant_id), is_vital=True):
        raise NotFound("There is no grant with this id.", code="grant_not_found")


def _of_project(tx: Transaction, session: Session) -> list[ProjectGrant]:
    project = _project_of(session)
    return project_grants.of_project(tx, session.owner_id or 0, project) if project else []


def _project_of(session: Session) -> str | None:
    worktree = Worktree.of(session)
    return worktree.origin if worktree else session.workspace
