"""The `schedule` tool, with which an agent proposes a schedule for its own session, or lists or cancels those."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta

from respool.config import Settings
from respool.errors import InvalidRequest
from respool.history.chats import bridge_of_key
from respool.history.keys import Caller
from respool.history.schedules import Schedule
from respool.history.sessions import Session
from respool.safe_json import JsonObject
from respool.sessions.core import access
from respool.sessions.schedules import times
from respool.sessions.schedules.manage import Fields, Schedules
from respool.sessions.schedules.timer import NO_TIMER
from respool.sessions.schedules.views import ScheduleView, schedule_named, view_of
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import deliveries, runs, schedules, sessions
from respool.text import one_line
from respool.tools.base import Effect, Output, ToolError, object_schema

# One chat must leave room for its key's other chats.
MAX_IN_A_SESSION = 25
# An approval shows the input whole, also on a phone.
_MAX_INPUT_LENGTH = 2000
_TIMES_SHOWN = 3


@dataclass(frozen=True, slots=True)
class ScheduleTool:
    """Acts for the owner of the session in which the run `run_id` calls it."""

    use_cases: Schedules
    db: Database
    session: Session
    run_id: int

    name = "schedule"
    description = (
        "Have `input` sent to you later in this conversation, once or repeatedly, if the user approves. "
        "`create` needs `input` and one of `cron`, `at` and `in_minutes`. `list` also tells the time. "
        "`cancel` needs `id`."
    )
    parameters = object_schema(
        {"action": {"type": "string", "enum": ["create", "list", "cancel"]}},
        {
            "input": {"type": "string", "maxLength": _MAX_INPUT_LENGTH, "description": "What to do then."},
            "cron": {"type": "string", "maxLength": 200, "description": "Five fields."},
            "at": {"type": "string", "maxLength": 200, "description": "ISO 8601."},
            "in_minutes": {"type": "integer", "minimum": 1, "maximum": 10**6},
            "tz": {"type": "string", "maxLength": 200, "description": "The user's IANA time zone."},
            "id": {"type": "string"},
        },
    )
    effect: Effect = "read"  # what `propose` describes is approved as a change

    async def propose(self, arguments: JsonObject) -> str | None:
        with _for_the_model():
            if arguments["action"] == "create":
                draft = await self.use_cases.draft(self.db, await self._fields(arguments))
                return await self.db.read(lambda tx: _proposal(draft, arguments.get("in_minutes")))
            if arguments["action"] == "cancel":
                view = await self.db.read(lambda tx: view_of(tx, self._own(tx, arguments)))
                return f"Cancel this schedule?\n{view.times_in_words}: {one_line(view.schedule.input, 200)}"
        return None

    async def run(self, arguments: JsonObject, output: Output) -> None:
        with _for_the_model():
            if arguments["action"] == "create":
                view = await self.use_cases.create(self.db, await self._fields(arguments))
                output.write(f"Scheduled. {_line(view)}")
                if not self.use_cases.timer.is_running:
                    output.write(f"\n{NO_TIMER.message} Tell the user so.")
            elif arguments["action"] == "cancel":
                schedule = await self.db.read(lambda tx: self._own(tx, arguments))
                await self.use_cases.delete(self.db, schedule.uid)
                output.write("Cancelled.")
            else:
                output.write(await self.db.read(lambda tx: self._listing(tx, arguments.get("tz") or "UTC")))

    async def _fields(self, arguments: JsonObject) -> Fields:
        """The answers go to the chat that this run answers, and are billed to whom it is billed."""

        def read(tx: Transaction) -> Fields:
            if len(self._unfinished(tx)) >= MAX_IN_A_SESSION:
                raise ToolError(
                    f"This conversation has {MAX_IN_A_SESSION} schedules already. Cancel one first."
                )
            delivery = deliveries.of_run(tx, self.run_id)
            chat = None
            if delivery and access.is_bridge(tx.caller, delivery.to.bridge):
                chat = asdict(delivery.to)
                del chat["reply_to"]
            return {"deliver": chat, "user": runs.get(tx, self.run_id).end_user}

        # Some models fill the fields that they do not need with empty text.
        given = {name: arguments[name] for name in ("input", "cron", "at", "tz") if arguments.get(name)}
        timings = [name for name in ("cron", "at", "in_minutes") if arguments.get(name)]
        if "input" not in given or len(timings) != 1:
            raise ToolError("`create` needs `input`, and exactly one of `cron`, `at` and `in_minutes`.")
        if minutes := arguments.get("in_minutes"):
            now = datetime.fromtimestamp(await self.db.read(schedules.clock) // 1000, UTC)
            given["at"] = (now + timedelta(minutes=minutes)).isoformat()
        return given | {"session_id": self.session.uid} | await self.db.read(read)

    def _own(self, tx: Transaction, arguments: JsonObject) -> Schedule:
        uid = arguments.get("id", "").strip().removeprefix("sch_")
        if all(each.uid != uid for each in self._unfinished(tx)):
            raise ToolError("This conversation has no schedule with that `id`. `list` shows them.")
        return schedule_named(tx, uid)

    def _unfinished(self, tx: Transaction) -> list[Schedule]:
        found = schedules.of_session(tx, sessions.latest(tx, self.session.id).id)
        return [each for each in found if each.owner_id == self.session.owner_id and not each.is_finished]

    def _listing(self, tx: Transaction, tz: str) -> str:
        lines = [_line(view_of(tx, each)) for each in self._unfinished(tx)]
        now = f"It is now {times.local_time(schedules.clock(tx), tz)} ({tz})."
        return "\n".join([now, *(lines or ["This conversation has no schedules."])])


def is_offered(settings: Settings, owner: Caller) -> bool:
    """It depends on nothing that changes from turn to turn, so a session's tools stay as they are."""
    if settings.tools.schedule == "never":
        return False
    is_a_chat = bool(owner.key and bridge_of_key(owner.key.name))
    return is_a_chat or (settings.tools.schedule == "always" and access.allows_tool(owner, ScheduleTool.name))


@contextmanager
def _for_the_model() -> Iterator[None]:
    try:
        yield
    except InvalidRequest as error:
        raise ToolError(error.message) from None


def _proposal(draft: Schedule, in_minutes: int | None) -> str:
    lines = [f"Schedule this? {times.in_words(draft)}."]
    if in_minutes:
        lines = [f"Schedule this? Once, {in_minutes:,} min after you allow it."]
    elif draft.cron:
        lines.append(f"Next: {'; '.join(times.upcoming(draft, _TIMES_SHOWN))}.")
    if draft.chat:
        lines.append("Answers go to this chat.")
    return "\n".join([*lines, f"The agent will be told: {draft.input}"])


def _line(view: ScheduleView) -> str:
    schedule = view.schedule
    state = f"next {times.local_time(schedule.next_at, schedule.tz)}" if schedule.next_at else "paused"
    trouble = f" ({view.trouble})" if view.trouble else ""
    return f"{schedule.ref}: {view.times_in_words}, {state}{trouble}: {one_line(schedule.input, 200)}"
