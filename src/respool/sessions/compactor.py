"""Turns a plan into a compaction: gathers what it covers, has it summarised, and checks that it shrinks."""

import asyncio
from dataclasses import dataclass, replace
from typing import Self

from respool.context import summary
from respool.context.budget import Meter
from respool.context.carry import choose_carried
from respool.context.plan import Split
from respool.context.tokens import PROSE_BYTES
from respool.context.view import Context, carried_ids
from respool.errors import InvalidRequest
from respool.history.entries import Compaction, Entry, Message, Trigger, UserMessage
from respool.models.client import Bill
from respool.models.providers import Route
from respool.sessions.changed_files import changed_files
from respool.sessions.contexts import load_messages
from respool.sessions.runtime import Runtime
from respool.sessions.summarise import Summariser, SummaryFailed
from respool.store import entries, pins, tombstones
from respool.store.transaction import Transaction

MAX_SUMMARISED_ENTRIES = 20_000


@dataclass(frozen=True, slots=True)
class Compactor:
    """One compaction in the making. `draft` is what it is without a new summary: a cut."""

    meter: Meter
    split: Split
    draft: Compaction
    carried: dict[int, Message]
    unsummarised: list[Message]

    @classmethod
    async def gather(
        cls, runtime: Runtime, session_id: int, meter: Meter, split: Split, trigger: Trigger
    ) -> Self:
        context, previous = meter.context, meter.context.compaction
        covered = _committed(context, context.recent_from, split.keep_from)
        through_id = max(covered) if covered or previous is None else previous.through_id
        instructions = _committed(context, 0, context.instruction_count)

        def read(tx: Transaction) -> tuple[list[int], dict[int, Message], list[Entry]]:
            path = entries.ancestry(tx, through_id)
            removals = tombstones.on(tx, entries.ancestry(tx, context.tip_id))
            pinned = [
                each
                for each in pins.of(tx, session_id)
                if path.holds(tx, each) and each not in instructions and not removals.touches(each)
            ]
            # From the store, since the context has them masked, and lacks those that an earlier cut dropped.
            since = previous.summarised_id if previous else None
            unsummarised = removals.surviving(
                entries.path(tx, through_id, after=since, limit=MAX_SUMMARISED_ENTRIES)
            )
            return pinned, load_messages(tx, {*carried_ids(previous), *pinned, *instructions}), unsummarised

        pinned, loaded, unsummarised = await runtime.db.read(read)
        messages = {entry.id: entry.body for entry in unsummarised if isinstance(entry.body, Message)}
        carried = messages | loaded
        candidates = {each: message for each, message in carried.items() if each not in instructions}
        task_id = task_in(context, split, candidates)
        draft = Compaction(
            trigger,
            "cut",
            through_id,
            summarised_id=previous.summarised_id if previous else None,
            summary=summary.capped(previous.summary, split.summary) if previous else "",
            instruction_ids=tuple(instructions),
            carried=await asyncio.to_thread(choose_carried, candidates, pinned, task_id, split),
            changed_files=await changed_files(
                runtime, session_id, previous.changed_files if previous else (), max_bytes=split.summary
            ),
            sample=context.sample,
            tokens_before=meter.total,
        )
        return cls(
            meter, split, draft, carried, [each for key, each in messages.items() if key not in instructions]
        )

    def cut(self) -> Compaction | None:
        """The compaction that needs no model. None if even that would not shrink the context."""
        return self._if_it_shrinks(self.draft)

    def forecast(self) -> int:
        """The tokens afterwards, if the summary comes out at its cap."""
        longest = replace(self.draft, method="summary", summary="x" * PROSE_BYTES * self.split.summary)
        return (self._if_it_shrinks(longest) or replace(longest, tokens_after=self.meter.total)).tokens_after

    async def summarised(
        self, runtime: Runtime, route: Route, bill: Bill, focus: str | None = None
    ) -> Compaction | None:
        """Raises `SummaryFailed`. None if the result would not shrink the context."""
        if self.cut() is None:
            return None
        summary_route = _summary_route(runtime, route)
        rate = self.meter.text_rate if summary_route == route else self.meter.fresh_rate
        summariser = Summariser(runtime.models, summary_route, bill, rate, focus)
        blocks = await asyncio.to_thread(summary.transcript, self.unsummarised)
        text = await summariser.merge(self.draft.summary, blocks, self.split.summary)
        return self._if_it_shrinks(
            replace(self.draft, method="summary", summary=text, summarised_id=self.draft.through_id)
        )

    def context_after(self, context: Context, entry: Entry) -> Context:
        assert isinstance(entry.body, Compaction)
        return context.compacted(entry.id, entry.body, self.carried)

    def _if_it_shrinks(self, compaction: Compaction) -> Compaction | None:
        after = Meter(self.meter.context.compacted(0, compaction, self.carried), self.meter.budget)
        return replace(compaction, tokens_after=after.total) if after.total < self.meter.total else None


def _committed(context: Context, start: int, end: int) -> list[int]:
    return [item.entry_id for item in context.items[start:end] if item.entry_id is not None]


def task_in(context: Context, split: Split, candidates: dict[int, Message]) -> int | None:
    """The user's last message, if the compaction covers it."""
    if any(isinstance(message, UserMessage) for message in context.messages[split.keep_from :]):
        return None
    return max(
        (each for each, message in candidates.items() if isinstance(message, UserMessage)), default=None
    )


def _summary_route(runtime: Runtime, route: Route) -> Route:
    name = runtime.settings.compaction.model
    try:
        return runtime.models.router.resolve(name) if name else route
    except InvalidRequest as error:
        raise SummaryFailed(error.message) from None
