"""Time zones, by the names that callers give."""

import zoneinfo
from datetime import UTC, tzinfo

from respool.config.zones import zone_name
from respool.errors import InvalidRequest


def zone_named(name: str) -> tzinfo:
    """In any letter case. This blocks the first time."""
    if known := zone_name(name):
        return UTC if known == "UTC" else zoneinfo.ZoneInfo(known)
    raise InvalidRequest(
        "The server knows no such time zone. Give an IANA name, such as Europe/Berlin.",
        param="tz",
        code="invalid_value",
    )
