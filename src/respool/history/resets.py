"""When a daily reset falls due."""

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo


def next_daily(time_of_day: str, tz: str, after: int) -> int:
    """The first moment after another at which a zone's clocks show a time. Both are in milliseconds.

    A time that the clocks repeat counts once. One that they skip is late by as much as they skip.
    """
    zone = UTC if tz == "UTC" else ZoneInfo(tz)
    hour = time.fromisoformat(time_of_day)
    today = datetime.fromtimestamp(after // 1000, zone).date()
    # Yesterday's may have been pushed past midnight.
    days = (today + timedelta(days=offset) for offset in (-1, 0, 1))
    moments = (int(datetime.combine(day, hour, zone).timestamp()) * 1000 for day in days)
    return min(moment for moment in moments if moment > after)
