"""OpenClaw's `sessions` folder: Pi's transcripts, their archives, and the index that gives them keys."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from respool.history.entries import Trigger
from respool.history.usage import usage_of
from respool.safe_json import JsonObject, as_cost, as_count, as_object, as_objects, as_text
from respool.transcripts.builder import TranscriptBuilder
from respool.transcripts.formats import pi
from respool.transcripts.records import CallRecord, Header, ParsedSession
from respool.transcripts.source import READ_ERRORS, Rows, Source, is_file_in
from respool.transcripts.turns import session_of
from respool.transcripts.values import name_of, time_of

NAME = "openclaw"
INDEX = "sessions.json"
_TIME = r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?Z(?:\.[\w-]+)*"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_ARCHIVE = re.compile(rf".+\.jsonl\.(?:reset|deleted)\.{_TIME}", re.IGNORECASE)
# Copies of a transcript, and files that are none.
SIDE_FILE = re.compile(
    rf".+\.checkpoint\.{_UUID}\.jsonl(?:\..+)?|.+\.jsonl?\.bak(?:[.-].+)?|.+\.trajectory(?:\.jsonl|-path\.json).*",
    re.IGNORECASE,
)
_TRIGGERS: dict[str, Trigger] = {
    "manual": "manual",
    "overflow-retry": "overflow",
    "timeout-retry": "overflow",
}


def recognises(source: Source) -> bool:
    if source.path.name.lower() == INDEX:
        return True
    is_ours = _ARCHIVE.fullmatch(source.path.name) or source.path.with_name(INDEX).exists()
    return bool(is_ours or ".openclaw" in source.path.parts) and pi.recognises(source)


def read(source: Source) -> Iterator[ParsedSession]:
    if source.path.name.lower() == INDEX:
        return _without_transcripts(source)
    index = source.path.with_name(INDEX)
    is_archive = bool(_ARCHIVE.fullmatch(source.path.name))
    known = _index_by_file(index, index.stat().st_mtime_ns) if is_file_in(index, source.root) else {}
    key, entry = known.get(source.path.name, (None, {}))
    return transcript_of(source, source.rows(), key, entry, is_archive=is_archive)


def transcript_of(
    source: Source, rows: Rows, key: str | None, entry: JsonObject, *, is_archive: bool, is_fork: bool = False
) -> Iterator[ParsedSession]:
    """Read one transcript's rows. `entry` is what the index holds under `key`."""
    with TranscriptBuilder(source, _header(key, entry, is_archive)) as transcript:
        pi.PiReader(transcript, is_fork, _compactions(entry)).read(rows)
        if title := _label(entry):
            transcript.header.title = title
        yield session_of(transcript)


def _header(key: str | None, entry: JsonObject, is_archive: bool = False) -> Header:
    archived, pinned = is_archive or bool(entry.get("archivedAt")), bool(entry.get("pinnedAt"))
    return Header(NAME, "", key=name_of(key) or None, archived=archived, pinned=pinned)


def _label(entry: JsonObject) -> str | None:
    return name_of(entry.get("label") or entry.get("displayName")) or None


def _compactions(entry: JsonObject) -> dict[str, tuple[Trigger, int]]:
    found = {}
    for checkpoint in as_objects(entry.get("compactionCheckpoints")):
        after = as_object(checkpoint.get("postCompaction"))
        trigger = _TRIGGERS.get(as_text(checkpoint.get("reason")), "threshold")
        entry_id = name_of(after.get("entryId") or after.get("leafId"))
        found[entry_id] = trigger, as_count(checkpoint.get("tokensAfter"))
    return found


def _file_names(entry: JsonObject) -> list[str]:
    """The names that a session's transcript may have. The folder of `sessionFile` is ignored: it may be anywhere."""
    named = re.split(r"[/\\]", as_text(entry.get("sessionFile")))[-1]
    return [name for name in (named, f"{name_of(entry.get('sessionId'))}.jsonl") if name]


@lru_cache(maxsize=1)
def _index_by_file(index: Path, changed_at: int) -> dict[str, tuple[str | None, JsonObject]]:
    try:
        entries = Source(index, index.parent).document()
    except READ_ERRORS:  # reported when the index has its own turn
        return {}
    return {
        name: (key, as_object(each)) for key, each in entries.items() for name in _file_names(as_object(each))
    }


def _without_transcripts(source: Source) -> Iterator[ParsedSession]:
    """The sessions whose transcript is gone, with the totals that the index still has."""
    present = {re.split(r"\.jsonl|-topic-", path.name)[0] for path in source.path.parent.iterdir()}
    for key, value in source.document().items():
        entry = as_object(value)
        is_present = any(name.removesuffix(".jsonl") in present for name in _file_names(entry))
        if is_present or not entry.get("sessionId"):
            continue
        source.problem(None, f"the transcript of {name_of(key)} is not in this folder")
        if usage := usage_of(entry, "inputTokens", "cacheRead", "cacheWrite", "outputTokens"):
            at, model = time_of(entry.get("updatedAt")), name_of(entry.get("model")) or "unknown"
            header = replace(_header(key, entry), id=name_of(entry["sessionId"]), title=_label(entry))
            cost = as_cost(entry.get("estimatedCostUsd"))
            total = CallRecord("", at, model, usage, cost, calls=None, total="session")
            yield ParsedSession(replace(header, created_at=at, updated_at=at), (), [total])
