"""The columns outside the tree that can hold somebody's words, and how a string is taken out of each."""

from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any, NamedTuple

import orjson

from respool.errors import InvalidRequest
from respool.history import erasure
from respool.history.entries import Message, UserMessage
from respool.history.erasure import ERASED, Secret
from respool.history.parts import Blob
from respool.history.sessions import Session
from respool.sessions.core.run_settings import decode_settings
from respool.sessions.erasing.changes import Cell
from respool.store.db.packing import pack, unpack
from respool.store.db.transaction import Transaction
from respool.store.tables import blobs, erasures, inbox
from respool.store.tables.runs import EncodedSettings


class _Column(NamedTuple):
    """A column, with its name in a report. `edit` gets a value of it, or the blob or message that this is."""

    name: str
    table: str
    column: str
    edit: Callable[[Secret, Any], Any]


def records_holding(
    tx: Transaction, family: list[Session], secret: Secret, only: Collection[str] = ()
) -> Iterator[Cell]:
    """The cells of some sessions that hold a string, in all columns or `only` in those of some names."""

    @cache
    def left_of_blob(place: _Column, blob_id: int) -> Blob | int:
        data = blobs.get(tx, blob_id)
        left = place.edit(secret, data)
        return blob_id if left == data else Blob.of(left)

    for place in (each for each in _COLUMNS if not only or each.name in only):
        is_blob = place.column.endswith("_blob_id")
        for session in family:
            for row_id, stored in erasures.values_of(tx, session.id, place.table, place.column):
                value = inbox.unpacked(tx, stored) if place.table == "inbox" else stored
                left = left_of_blob(place, value) if is_blob else place.edit(secret, value)
                if left != value:
                    yield Cell(place.name, session.id, place.table, row_id, place.column, left)


def _all_or_nothing(secret: Secret, text: str) -> str | None:
    """A name or a rule with a piece missing would mean something else."""
    return None if secret.is_in(text) else text


def _in_options(secret: Secret, packed: bytes) -> bytes:
    options = unpack(packed).decode()
    left = secret.out_of_json(options)
    return packed if left == options else pack(_readable(EncodedSettings(None, None, left.encode())).options)


def _in_tools(secret: Secret, tools: bytes) -> bytes | None:
    return _readable(EncodedSettings(None, secret.out_of_json(tools.decode()).encode(), b"{}")).tools


def _in_warnings(secret: Secret, warnings: bytes) -> bytes:
    notices = orjson.loads(warnings)
    left = [each | {"message": secret.out_of(each["message"])} for each in notices]
    return warnings if left == notices else orjson.dumps(left)


def _in_queued(secret: Secret, message: UserMessage) -> Message:
    return erasure.without(message, secret)


def _in_command(secret: Secret, command: str) -> str:
    """With a piece missing it might do harm, and without a check the model would always be called. This one fails."""
    return ERASED if secret.is_in(command) else command


def _in_settings(secret: Secret, stored: str) -> str:
    settings = orjson.loads(stored)
    left = {name: secret.out_of(settings[name]) for name in ("title", "instructions") if name in settings}
    return stored if settings | left == settings else orjson.dumps(settings | left).decode()


def _readable(settings: EncodedSettings) -> EncodedSettings:
    try:
        decode_settings(settings)
    except ValueError:
        message = "This text is also a word of the API itself, such as a setting's name. Give a longer one."
        raise InvalidRequest(message, param="text", code="invalid_value") from None
    return settings


_COLUMNS = (
    _Column("title", "sessions", "title", Secret.out_of),
    _Column("key", "sessions", "key", _all_or_nothing),
    _Column("metadata", "sessions", "metadata", Secret.out_of_json),
    _Column("allowed_rules", "sessions", "granted", _all_or_nothing),
    _Column("instructions", "sessions", "instructions_blob_id", Secret.out_of_bytes),
    _Column("instructions", "runs", "instructions_blob_id", Secret.out_of_bytes),
    _Column("request_settings", "runs", "tools_blob_id", _in_tools),
    _Column("request_settings", "runs", "options", _in_options),
    _Column("run_message", "runs", "message", Secret.out_of),
    _Column("run_message", "runs", "warnings", _in_warnings),
    _Column("label", "checkpoints", "label", Secret.out_of),
    _Column("queued_input", "inbox", "payload", _in_queued),
    _Column("schedule", "schedules", "input", Secret.out_of),
    _Column("schedule", "schedules", "name", Secret.out_of),
    _Column("schedule", "schedules", "check_command", _in_command),
    _Column("schedule", "schedules", "settings", _in_settings),
)
