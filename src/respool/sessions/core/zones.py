"""Time zones, by the names that callers give."""

import zoneinfo
from datetime import UTC, tzinfo
from functools import cache

from respool.errors import InvalidRequest


def zone_named(name: str) -> tzinfo:
    """In any letter case. This blocks the first time."""
    if name.upper() == "UTC":  # which must work on a system that has no list of zones
        return UTC
    if known := _zone_names().get(name.lower()):
        return zoneinfo.ZoneInfo(known)
    raise InvalidRequest(
        "The server knows no such time zone. Give an IANA name, such as Europe/Berlin.",
        param="tz",
        code="invalid_value",
    )


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones()}
