"""What clean-up may remove, and the sizes and ages in which that is written."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from respool.config.base import Section, lowered

_AMOUNT = re.compile(r"([0-9][0-9_]{0,30}(?:\.[0-9]{1,12})?|\.[0-9]{1,12})\s*([a-z]*)")

_BYTES = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("b", 1000), ("ib", 1024), ("i", 1024), ("", 1024))
}
# A bare `m` is left out: whoever meant months would lose all but the last minutes.
_SECONDS = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        60: "min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        7 * 86400: "w week weeks",
        30 * 86400: "mo month months",
        365 * 86400: "y year years",
    }.items()
    for name in names.split()
}


def _scaled(value: Any, units: dict[str, int], advice: str) -> Decimal:
    found = _AMOUNT.fullmatch(str(value).strip().lower())
    if not found or found[2] not in units:
        raise ValueError(advice)
    return Decimal(found[1].replace("_", "")) * units[found[2]]


def parse_size(value: Any) -> int:
    return int(_scaled(value, _BYTES, "it must be a number of bytes, or a size such as 500MB or 2 GiB"))


def parse_seconds(value: Any) -> float:
    return float(_scaled(value, _SECONDS, "it must have a unit: s, min, h, d, w, mo or y, as in 30d"))


Size = Annotated[int, Field(ge=0, le=2**62), BeforeValidator(parse_size, json_schema_input_type=int | str)]
Seconds = Annotated[float, Field(gt=0, le=10**11), BeforeValidator(parse_seconds)]
Mode = Annotated[Literal["warn", "enforce"], BeforeValidator(lowered)]


class RetentionSettings(Section):
    """Limits on what is kept. With none, clean-up removes only deleted sessions and data that nothing refers to."""

    mode: Mode = "warn"
    """`warn` only logs what would go, at most once an hour."""
    max_disk_bytes: Size | None = None
    """The data folder's budget, such as `20 GB`."""
    high_water_bytes: Size | None = None
    """What a folder over its budget is cleaned down to. By default, 80% of the budget."""
    max_age: Seconds | None = None
    """The time since a session was last used, such as `90d`."""
    max_sessions: int | None = Field(None, ge=1)
    """The number of sessions."""
    max_checkpoints: int | None = Field(None, ge=1)
    """The number of checkpoints in each session."""
    check_every: Seconds = 60
    """The time between checks, in seconds or such as `5min`."""

    @property
    def target_bytes(self) -> int | None:
        """What a folder that is over its budget is cleaned down to."""
        if self.high_water_bytes is None and self.max_disk_bytes is not None:
            return self.max_disk_bytes * 4 // 5
        return self.high_water_bytes

    def with_budget(self, max_bytes: int) -> Self:
        return self.model_copy(update={"max_disk_bytes": max_bytes, "high_water_bytes": None})

    @model_validator(mode="after")
    def _budget_makes_sense(self) -> Self:
        if 0 in (self.max_disk_bytes, self.high_water_bytes):
            raise ValueError("a budget of 0 would remove every session; leave it out to have none")
        if (self.high_water_bytes or 0) > (self.max_disk_bytes or 0):
            raise ValueError("`high_water_bytes` needs a `max_disk_bytes` that is at least as large")
        return self
