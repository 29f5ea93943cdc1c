"""Log lines, as text or as JSON. Each names the request that it came of, and none holds content."""

import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

from respool.errors import RespoolError
from respool.text import clean

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
access_log = logging.getLogger("respool.access")


def configure(log_format: str) -> None:
    """Only JSON has a line for every request."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    access_log.setLevel(logging.INFO if log_format == "json" else logging.WARNING)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        request = f" [{current}]" if (current := request_id.get()) else ""
        line = f"{self.formatTime(record)} {record.levelname}{request} {record.getMessage()}"
        return "\n".join(filter(None, [line, _fault_in(record)]))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": clean(record.getMessage()),
            "request_id": request_id.get(),
            "fault": _fault_in(record),
            **getattr(record, "fields", {}),
        }
        return orjson.dumps({name: value for name, value in line.items() if value is not None}).decode()


def _fault_in(record: logging.LogRecord) -> str | None:
    """Where it happened and of what kind. An exception's own message may quote what a user sent."""
    if not (error := record.exc_info and record.exc_info[1]):
        return None
    said = f": {error.message}" if isinstance(error, RespoolError) else ""
    frames = "".join(traceback.format_tb(error.__traceback__))
    return clean(f"Traceback (most recent call last):\n{frames}{type(error).__name__}{said}")
