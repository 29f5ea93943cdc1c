"""The rules that "always" has added for a project. Each holds in one owner's sessions there."""

from dataclasses import dataclass

from respool.history.ids import now
from respool.store.db.transaction import Transaction

_SELECT = "SELECT id, project, rule, created_at FROM project_grants"


@dataclass(frozen=True, slots=True)
class ProjectGrant:
    """A stored rule, as JSON, and the folder that it is for."""

    id: int
    project: str
    rule: str
    created_at: int


def add(tx: Transaction, owner_id: int, project: str, rule: str) -> None:
    if all(grant.rule != rule for grant in of_project(tx, owner_id, project)):
        tx.insert("project_grants", owner_id=owner_id, project=project, rule=rule, created_at=now())


def of_project(tx: Transaction, owner_id: int, project: str) -> list[ProjectGrant]:
    rows = tx.rows(f"{_SELECT} WHERE owner_id = ? AND project = ? ORDER BY id", owner_id, project)
    return [ProjectGrant(*row) for row in rows]


def of_caller(tx: Transaction) -> list[ProjectGrant]:
    rows = tx.rows(f"{_SELECT} WHERE {tx.owns('project_grants')} ORDER BY id")
    return [ProjectGrant(*row) for row in rows]


def remove(tx: Transaction, grant_id: int) -> bool:
    """False if the caller has no such grant."""
    sql = f"DELETE FROM project_grants WHERE id = ? AND {tx.owns('project_grants')} RETURNING id"
    return tx.value(sql, grant_id) is not None
