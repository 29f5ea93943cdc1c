"""The names of time zones."""

import zoneinfo
from functools import cache


def zone_name(name: str) -> str | None:
    """The zone's own spelling of a name in any letter case, if it is known. This blocks the first time."""
    if name.upper() == "UTC":  # which must work on a system that has no list of zones
        return "UTC"
    return _zone_names().get(name.lower())


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones()}
