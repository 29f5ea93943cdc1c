"""A timed reset, in words."""

from typing import Any


def reset_in_words(reset: dict[str, Any]) -> str:
    times = []
    if reset["daily_at"]:
        times.append(f"daily at {reset['daily_at']} ({reset['tz']})")
    if minutes := reset["idle_minutes"]:
        times.append(f"after {minutes:,.10g} min without use")
    return " and ".join(times)
