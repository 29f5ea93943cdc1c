"""What `respool import` is told: of a batch that was stored, and of the files that it has read before."""

from respool.safe_json import JsonObject
from respool.sessions.transfer.importing import Imported, imported_among
from respool.store.db.database import Database
from respool.views.ids import session_ref


def imported_json(done: Imported) -> JsonObject:
    counts = {"is_new": done.is_new, "entries": done.entries, "calls": done.calls, "driven": done.driven}
    session = {
        "session_id": done.session_uid and session_ref(done.session_uid),
        "was_deleted": done.was_deleted,
    }
    files = {"snapshots": done.snapshots, "workspace": done.workspace}
    return {"ids": list(done.ids.items()), **session, **counts, **files}


def sessions_json(done: list[Imported]) -> JsonObject:
    return {"sessions": [imported_json(each) for each in done]}


async def bookmarks_json(db: Database, files: list[str]) -> JsonObject:
    return {
        file: {
            "bookmark": each.bookmark,
            "entry_id": each.entry_id,
            "session_id": session_ref(each.session_uid),
            "title": each.title,
        }
        for file, each in (await imported_among(db, files)).items()
    }
