"""OpenClaw's `openclaw-agent.sqlite`. It also holds logins, so only the tables named here are read."""

import io
from collections.abc import Iterator

from respool.safe_json import JsonObject, as_object, as_text, parse_object
from respool.transcripts import databases
from respool.transcripts.databases import ForeignDatabase
from respool.transcripts.formats.openclaw import transcript_of
from respool.transcripts.records import ParsedSession
from respool.transcripts.source import MAX_LINE_BYTES, READ_ERRORS, Rows, Source, decompressing

_FRESH = (None, "initial", "reset", "rollover")


def recognises(source: Source) -> bool:
    return databases.has_tables(source, "transcript_events")


def read(source: Source) -> Iterator[ParsedSession]:
    with databases.opened(source.path) as database:
        nodes = {each.get("current_session_id"): each for each in database.rows_if_any("session_nodes")}
        reasons = {
            each.get("session_id"): each.get("reason") for each in database.rows_if_any("session_windows")
        }
        live = database.rows("SELECT session_id FROM transcript_events GROUP BY 1 ORDER BY MIN(created_at)")
        cold = database.rows_if_any("session_transcript_cold_archives")
        for session in dict.fromkeys(each["session_id"] for some in (cold, live) for each in some):
            node = nodes.get(session, {})
            yield from transcript_of(
                source,
                _events(source, database, session),
                node.get("session_key"),
                _entry_of(node),
                is_archive=bool(nodes) and not node,
                is_fork=reasons.get(session) not in _FRESH,
            )
        for archive in database.rows_if_any("session_transcript_archives"):
            if isinstance(data := archive.get("archive_blob"), bytes):
                file = decompressing(data) if archive.get("encoding") == "zstd" else io.BytesIO(data)
                yield from transcript_of(source, source.rows_of(file), None, {}, is_archive=True)


def _entry_of(node: JsonObject) -> JsonObject:
    flags = {"pinnedAt": node.get("pinned_at"), "archivedAt": node.get("archived_at")}
    entry = parse_object(as_text(node.get("entry_json"))) or {}
    return entry | {name: at for name, at in flags.items() if at}


def _events(source: Source, database: ForeignDatabase, session: str) -> Rows:
    for archive in database.rows_if_any("session_transcript_cold_archives", "session_id = ?", session):
        yield from source.rows_in(_cold_lines(source, archive))
    for event in database.rows("SELECT * FROM transcript_events WHERE session_id = ? ORDER BY seq", session):
        try:
            line = as_text(event.get("event_json")).encode()
            line = line or decompressing(event.get("event_zstd") or b"").read(MAX_LINE_BYTES)
        except READ_ERRORS as error:
            source.problem(event["seq"], f"an event of {session} cannot be unpacked: {error}")
        else:
            yield from source.rows_in([(event["seq"], line)])


def _cold_lines(source: Source, archive: JsonObject) -> Iterator[tuple[int, bytes]]:
    name = as_text(archive.get("archive_name"))
    if isinstance(data := archive.get("archive_blob"), bytes):
        rows = source.rows_of(decompressing(data))
    elif file := source.neighbour(source.path.parent.parent / "sessions" / "cold" / name):
        rows = file.rows()
    else:
        source.problem(None, f"the cold archive {name!r} is not in the folder that is being imported")
        return
    for number, row in rows:
        if row.get("kind") == "event":
            yield number, as_text(as_object(row.get("row")).get("event_json")).encode()
