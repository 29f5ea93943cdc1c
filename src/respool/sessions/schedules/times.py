"""The times of a schedule: reading them, finding the next, and putting them in words.

cronsim decides what a change of the clocks means. Times are compared as instants, never as local times.
All of this may block, the first time that a zone is named.
"""

from datetime import UTC, datetime

from cronsim import CronSim, CronSimError

from respool.errors import InvalidRequest
from respool.history.schedules import Schedule
from respool.sessions.core.zones import zone_named

_FIELDS = "five fields (minute, hour, day of the month, month, day of the week), such as `30 9 * * MON-FRI`"
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
# A caller that asks for "now" names a moment that has passed when its request arrives.
_GRACE_MS = 10_000


def read_cron(typed: str) -> str:
    """The expression with single spaces, and with a nickname such as `@daily` spelled out."""
    fields = _NICKNAMES.get(typed.strip().lower(), typed).split()
    if len(fields) != 5:
        seconds = " There is no field for seconds: a schedule fires at most once a minute."
        message = f"`cron` must have {_FIELDS}.{seconds if len(fields) == 6 else ''}"
        raise InvalidRequest(message, param="cron", code="invalid_cron")
    try:
        CronSim(" ".join(fields), datetime.now(UTC))
    except CronSimError as error:
        field = str(error).removeprefix("Bad ")
        message = f"`cron` has a {field} that is not valid or never comes. It takes {_FIELDS}."
        raise InvalidRequest(message, param="cron", code="invalid_cron") from None
    return " ".join(fields)


def read_time(typed: str, tz: str) -> int:
    """A time in ISO 8601. Without an offset it is in `tz`, and the first of two if the clocks repeat it."""
    zone = zone_named(tz)
    try:
        given = datetime.fromisoformat(typed.strip().upper())
        moment = given if given.tzinfo else given.replace(tzinfo=zone)
        there = moment.astimezone(UTC).astimezone(zone)
    except (ValueError, OverflowError):
        message = "`at` must be a time in ISO 8601, such as 2030-01-31T09:00 or 2030-01-31T09:00:00Z."
        raise InvalidRequest(message, param="at", code="invalid_time") from None
    if given.tzinfo is None and there.replace(tzinfo=None) != given:
        message = f"There is no {given:%Y-%m-%d %H:%M} in {tz}: the clocks skip that time."
        raise InvalidRequest(message, param="at", code="nonexistent_time")
    return round(moment.timestamp() * 1000)


def first_time(schedule: Schedule, now: int) -> int:
    """For a schedule that begins or goes on at `now`. Raises if it would never fire."""
    if schedule.once_at is not None:
        if schedule.once_at < now - _GRACE_MS:
            asked, present = (local_time(each, schedule.tz) for each in (schedule.once_at, now))
            message = f"{asked} is in the past. In {schedule.tz} it is now {present}."
            raise InvalidRequest(message, param="at", code="time_in_past")
        return schedule.once_at
    next_at = time_after(schedule, now)
    if next_at is None:
        raise InvalidRequest("No day in the next 50 years fits `cron`.", param="cron", code="never_fires")
    return next_at


def time_after(schedule: Schedule, instant: int) -> int | None:
    """The first time of a repeating schedule that is later than `instant`."""
    if schedule.cron is None:
        return None
    # From within an hour that the clocks repeat, cronsim first gives times of that hour's first pass.
    times = (round(each.timestamp() * 1000) for each in CronSim(schedule.cron, _local(instant, schedule.tz)))
    return next((each for each in times if each > instant), None)


def in_words(schedule: Schedule) -> str:
    if schedule.cron is None:
        return f"Once, on {local_time(schedule.once_at or 0, schedule.tz)} ({schedule.tz})"
    return f"{CronSim(schedule.cron, datetime.now(UTC)).explain()} ({schedule.tz})"


def upcoming(schedule: Schedule, count: int) -> list[str]:
    """Its next times, as its own clocks show them."""
    shown: list[str] = []
    instant = schedule.next_at
    while instant is not None and len(shown) < count:
        shown.append(local_time(instant, schedule.tz))
        instant = time_after(schedule, instant)
    return shown


def local_time(instant: int, tz: str) -> str:
    return f"{_local(instant, tz):%a %Y-%m-%d %H:%M}"


def iso_time(instant: int, tz: str) -> str:
    return _local(instant, tz).isoformat()


def _local(instant: int, tz: str) -> datetime:
    return datetime.fromtimestamp(instant / 1000, zone_named(tz))
