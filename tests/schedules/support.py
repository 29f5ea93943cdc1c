"""A simulated clock, and a schedule as a test drives it."""

from datetime import datetime

from tests.support.helpers import eventually

START = "2031-01-01T00:00Z"


def seconds(moment):
    return int(datetime.fromisoformat(moment).timestamp())


class Clock:
    """The clock that schedules go by, on every server in this process. It stands still until it is set."""

    def __init__(self, monkeypatch):
        self.now = seconds(START)
        monkeypatch.setattr("respool.store.tables.schedules.clock", lambda tx: self.now * 1000)

    def set(self, moment):
        self.now = seconds(moment) if isinstance(moment, str) else moment


class Schedule:
    def __init__(self, server, input="Go.", **fields):
        if "at" not in fields:
            fields.setdefault("cron", "0 * * * *")
        self.server, self.made = server, server.do("/api/schedules", input=input, **fields)
        self.id, self.path = self.made["id"], f"/api/schedules/{self.made['id']}"

    def get(self):
        return self.server.get(self.path)

    def patch(self, **changes):
        return self.server.http.patch(self.path, json=changes)

    def change(self, **changes):
        reply = self.patch(**changes)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def firings(self):
        """Oldest first."""
        return self.server.get(f"{self.path}/firings", limit=1000)["data"][::-1]

    def outcomes(self):
        return [each["outcome"] for each in self.firings()]

    def until(self, *outcomes):
        """Its last firing, once its firings have these outcomes."""
        eventually(lambda: self.outcomes() == list(outcomes))
        return self.firings()[-1]

    def reach(self, clock, moment):
        """Set the clock, and wait until the timer has dealt with it. A change that changes nothing wakes that."""
        clock.set(moment)
        self.patch()
        eventually(lambda: (self.get()["next_at"] or clock.now + 1) > clock.now)

    def next(self, clock, *outcomes):
        self.reach(clock, self.get()["next_at"])
        return self.until(*outcomes)
