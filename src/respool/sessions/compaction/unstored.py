"""How a Response is kept inside its window, and compaction for a caller who holds the history."""

import asyncio
from dataclasses import replace

from respool.context.budget import Meter
from respool.context.header import header_message
from respool.context.plan import plan_split
from respool.context.view import Context
from respool.history.entries import Compaction, Entry, Message, Trigger, UserMessage, text_of
from respool.history.parts import Text
from respool.models.client import Bill
from respool.models.profiles import Profile
from respool.models.providers import Route
from respool.models.request import Request, Setup
from respool.sessions.compaction.candidate import Compactor, Covered
from respool.sessions.compaction.summariser import SummaryFailed
from respool.sessions.compaction.window import CompactingWindow, FixedWindow
from respool.sessions.node.node import Runtime
from respool.sessions.responses.request import ResponseRequest
from respool.sessions.responses.turn import ResponseJournal, UnstoredJournal
from respool.text import abridge

# Marks the message that holds a summary, which the next compaction must not take for the user's words.
SUMMARY_MARK = "summary"


def window_for(
    runtime: Runtime,
    journal: ResponseJournal,
    route: Route,
    profile: Profile,
    setup: Setup,
    ask: ResponseRequest,
) -> FixedWindow:
    kind = FixedWindow if not ask.compacts else CompactingWindow if ask.store else _UnstoredWindow
    return kind(runtime, journal, route, profile, setup, ask.compact_at)


async def compacted(
    runtime: Runtime, meter: Meter, trigger: Trigger, route: Route | None, bill: Bill
) -> tuple[Message, ...] | None:
    """The messages that stand for a context, or None if it cannot shrink. Without `route`, older turns are cut."""
    numbered = dict(enumerate(meter.context.messages, start=1))
    context = Context().extended(
        Entry(number, None, None, 0, message) for number, message in numbered.items()
    )
    if (split := plan_split(meter := Meter(context, meter.budget), trigger)) is None:
        return None
    covered = dict(list(numbered.items())[: split.keep_from])
    words = {
        n: each
        for n, each in covered.items()
        if not (isinstance(each, UserMessage) and each.id == SUMMARY_MARK)
    }
    compactor = await asyncio.to_thread(Compactor.of, meter, split, trigger, Covered(covered, words))
    compaction = await compactor.summarised(runtime, route, bill) if route else compactor.cut()
    return _spelled_out(compaction, numbered) if compaction else None


def _spelled_out(compaction: Compaction, numbered: dict[int, Message]) -> tuple[Message, ...]:
    """The user's words stay messages of their own, so that the next compaction can carry them in turn."""
    words = [
        UserMessage((Text(abridge(text, each.limit or len(text))),))
        for each in compaction.carried
        if (text := text_of(numbered[each.entry_id]))
    ]
    summary = replace(header_message(replace(compaction, carried=()), {}), id=SUMMARY_MARK)
    recent = [message for number, message in numbered.items() if number > compaction.through_id]
    return *(numbered[each] for each in compaction.instruction_ids), *words, summary, *recent


class _UnstoredWindow(FixedWindow):
    """With a threshold it summarises. `truncation: "auto"` alone cuts, since nothing would keep a summary."""

    async def fit(self) -> Request:
        journal, meter = self._journal, self._meter()
        assert isinstance(journal, UnstoredJournal)
        if due := self._due(meter):
            try:
                route = self._route if self._compact_at else None
                messages = await compacted(self._runtime, due, "threshold", route, journal.bill)
            except SummaryFailed as failure:
                journal.warn("summary_failed", failure.message)
                route, messages = None, None
                if meter.is_over:
                    messages = await compacted(self._runtime, due, "threshold", None, journal.bill)
            if messages:
                journal.start_over(messages, is_shown=route is not None)
                if route is None:
                    journal.warn("history_cut", "Older turns were cut from the context without a summary.")
        return await super().fit()
