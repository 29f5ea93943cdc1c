"""The list of changed files that a compaction carries."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate

from respool.errors import Conflict
from respool.history.sessions import Session
from respool.history.spans import Span
from respool.sessions.runtime import Runtime
from respool.sessions.tracking import snapshot_of
from respool.store import sessions, spans
from respool.store.transaction import Transaction
from respool.workspace.changes import is_folder, shown

# Older changes come from the list of the compaction before.
_RECENT_SPANS = 200


async def changed_files(
    runtime: Runtime, session_id: int, earlier: Iterable[str], max_bytes: int
) -> tuple[str, ...]:
    """The paths that the session's runs changed, latest first, as many as fit."""

    def read(tx: Transaction) -> tuple[Session, list[Span]]:
        session = sessions.get(tx, session_id)
        current = spans.open_in(tx, session.active_run_id) if session.active_run_id else None
        return session, ([current] if current else []) + spans.leading_to(tx, session.span_id, _RECENT_SPANS)

    session, recent = await runtime.db.read(read)
    paths: list[str] = []
    for span in recent:
        after_id = span.after_id or (await snapshot_of(runtime, session)).id
        with suppress(Conflict):  # a snapshot that failed or was cleaned up must not stop a compaction
            changes = (await runtime.snapshots.changes(span.before_id, after_id)).changes
            paths += [shown(each.path) for each in changes if not is_folder(each.after or each.before)]
    unique = list(dict.fromkeys([*paths, *earlier]))
    sizes = accumulate(len(path.encode()) + 1 for path in unique)
    return tuple(path for path, size in zip(unique, sizes, strict=True) if size <= max_bytes)
