"""Files as JSON, in OpenAI's shape and in Anthropic's."""

from datetime import UTC, datetime

from respool.safe_json import JsonObject
from respool.sessions.manage.files import ID_PREFIX
from respool.store.tables.files import StoredFile


def openai_file(file: StoredFile) -> JsonObject:
    return {
        "id": ID_PREFIX + file.uid,
        "object": "file",
        "bytes": file.size,
        "created_at": file.created_at // 1000,
        "expires_at": file.expires_at and file.expires_at // 1000,
        "filename": file.name,
        "purpose": file.purpose,
        "status": "processed",
        "status_details": None,
    }


def anthropic_file(file: StoredFile) -> JsonObject:
    return {
        "id": ID_PREFIX + file.uid,
        "type": "file",
        "size_bytes": file.size,
        "created_at": _iso_time(file.created_at),
        "expires_at": file.expires_at and _iso_time(file.expires_at),
        "filename": file.name,
        "mime_type": file.media_type,
        "downloadable": True,
    }


def page(files: list[JsonObject], *, has_more: bool) -> JsonObject:
    """What the two lists have in common."""
    first_id, last_id = (files[0]["id"], files[-1]["id"]) if files else (None, None)
    return {"data": files, "first_id": first_id, "last_id": last_id, "has_more": has_more}


def _iso_time(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds // 1000, UTC).isoformat().replace("+00:00", "Z")
