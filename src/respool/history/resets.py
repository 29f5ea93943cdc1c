"""When a timed reset falls due. Times are in milliseconds."""

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from respool.config.resets import ResetSettings


def due_at(policy: ResetSettings, *, began_at: int, used_at: int) -> int | None:
    """The daily hour counts from a conversation's start, so a run that spans that hour only puts the reset off."""
    times = []
    if policy.daily_at:
        times.append(_next_daily(time.fromisoformat(policy.daily_at), policy.tz, began_at))
    if policy.idle_minutes:
        times.append(used_at + round(policy.idle_minutes * 60_000))
    return min(times, default=None)


def _next_daily(hour: time, tz: str, after: int) -> int:
    """An hour that the clocks repeat counts the first time. One that they skip is late by as much as they skip."""
    zone = UTC if tz == "UTC" else ZoneInfo(tz)
    today = datetime.fromtimestamp(after // 1000, zone).date()
    # Yesterday's may have been pushed past midnight.
    days = (today + timedelta(days=offset) for offset in (-1, 0, 1))
    moments = (int(datetime.combine(day, hour, zone).timestamp()) * 1000 for day in days)
    return min(moment for moment in moments if moment > after)
