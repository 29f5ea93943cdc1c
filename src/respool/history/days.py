"""Days in a time zone, where some have 23 hours and some 25."""

from collections.abc import Iterable
from datetime import date, datetime, timedelta, tzinfo

MS_PER_DAY = 86_400_000
# In every zone, the offset from UTC and the moments at which it changes are multiples of this.
MS_PER_QUARTER_HOUR = 900_000


def offsets(zone: tzinfo, utc_days: Iterable[int]) -> dict[int, int]:
    """The zone's offsets on these days since the epoch, each under the time from which it holds, in order."""
    changes: dict[int, int] = {}
    latest = None
    for day in sorted(utc_days):
        start, end = day * MS_PER_DAY, (day + 1) * MS_PER_DAY
        is_steady = _offset(zone, start) == _offset(zone, end)
        for moment in range(start, end, MS_PER_DAY if is_steady else MS_PER_QUARTER_HOUR):
            if (offset := _offset(zone, moment)) != latest:
                changes[moment] = latest = offset
    return changes


def iso_date(day: int) -> str:
    return (date(1970, 1, 1) + timedelta(days=day)).isoformat()


def _offset(zone: tzinfo, moment: int) -> int:
    offset = datetime.fromtimestamp(moment // 1000, zone).utcoffset() or timedelta()
    return offset // timedelta(milliseconds=1)
