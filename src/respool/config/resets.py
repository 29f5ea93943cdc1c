"""When a session with a key starts afresh."""

import re
from datetime import time
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from respool.config.base import Section
from respool.config.zones import zone_name

_TIME_OF_DAY = re.compile(r"([01]?[0-9]|2[0-3])(?::([0-5][0-9])(?::00)?)?")


def _time_of_day(value: Any) -> str:
    """An hour alone is taken too, and so is TOML's own kind of time."""
    found = _TIME_OF_DAY.fullmatch(str(value).strip()) if isinstance(value, str | int | time) else None
    if not found:
        raise ValueError("it must be a time of day on the 24-hour clock, such as 04:00")
    return f"{int(found[1]):02}:{found[2] or '00'}"


def _known_zone(name: str) -> str:
    known = zone_name(name.strip())
    if not known:
        raise ValueError("it must be the IANA name of a time zone, such as Europe/Berlin")
    return known


class ResetSettings(Section):
    """With both a time of day and an idle time, whichever comes first counts. With neither, nothing is reset."""

    daily_at: Annotated[str, BeforeValidator(_time_of_day)] | None = Field(None, examples=["04:00"])
    """A time of day on the 24-hour clock, such as `04:00`."""
    tz: Annotated[str, AfterValidator(_known_zone)] = Field("UTC", description="The zone of `daily_at`.")
    idle_minutes: float | None = Field(
        None, gt=0, le=10**7, description="Counted from the session's last use."
    )

    def stored(self) -> str | None:
        return self.model_dump_json() if self.daily_at or self.idle_minutes else None
