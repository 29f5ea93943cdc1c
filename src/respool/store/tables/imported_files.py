"""How far `respool import` has read each file, as long as the file's session is as that import left it."""

from collections.abc import Sequence
from dataclasses import dataclass

from respool.store.db.transaction import Transaction, marks
from respool.store.tables.imports import digest

_NOTE = """
INSERT INTO imported_files SELECT ?, id, head_id, CAST(? AS BIGINT), ? FROM sessions WHERE id = ?
ON CONFLICT (digest) DO UPDATE SET session_id = excluded.session_id, head_id = excluded.head_id,
    entry_id = excluded.entry_id, bookmark = excluded.bookmark"""

_CURRENT = """
SELECT digest, bookmark, (SELECT id FROM entries WHERE id = f.entry_id), s.uid, s.title
FROM imported_files f JOIN sessions s ON s.id = f.session_id
WHERE s.deleted_at IS NULL AND COALESCE(s.head_id, 0) = COALESCE(f.head_id, 0)"""


@dataclass(frozen=True, slots=True)
class ImportedFile:
    """A file's bookmark, with the entry at it if that is still there, and its session."""

    bookmark: str
    entry_id: int | None
    session_uid: str
    title: str | None


def note(tx: Transaction, file: str, bookmark: str, session_id: int, entry_id: int | None) -> None:
    tx.run(_NOTE, digest(file), entry_id, bookmark, session_id)


def among(tx: Transaction, files: Sequence[str]) -> dict[str, ImportedFile]:
    names = {digest(file): file for file in files}
    sql = f"{_CURRENT} AND {tx.owns('s')} AND digest IN ({marks(len(names))})"
    return {names[bytes(key)]: ImportedFile(*rest) for key, *rest in tx.rows(sql, *names)} if names else {}
