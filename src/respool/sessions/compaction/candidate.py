"""Turns a plan into a compaction: gathers what it covers, has it summarised, and checks that it shrinks."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Self

from respool.context import summary
from respool.context.budget import Meter
from respool.context.carry import choose_carried
from respool.context.plan import Split
from respool.context.tokens import PROSE_BYTES
from respool.context.view import Context, carried_ids
from respool.errors import Conflict, InvalidRequest
from respool.history.entries import Compaction, Entry, Message, Trigger, UserMessage
from respool.history.sessions import Session
from respool.history.spans import Span
from respool.models.client import Bill
from respool.models.providers import Route
from respool.sessions.compaction.summariser import Summariser, SummaryFailed
from respool.sessions.core.contexts import load_messages
from respool.sessions.node.node import Runtime
from respool.sessions.runs.file_changes import snapshot_of
from respool.store.db.transaction import Transaction
from respool.store.tables import entries, pins, sessions, spans, tombstones
from respool.workspace.changes import is_folder, shown

# Older changes come from the list of the compaction before.
_RECENT_SPANS = 200


async def changed_files(
    runtime: Runtime, session_id: int, earlier: Iterable[str], max_bytes: int
) -> tuple[str, ...]:
    """The paths that the session's runs changed, latest first, as many as fit."""

    def read(tx: Transaction) -> tuple[Session, list[Span]]:
        session = sessions.get(tx, session_id)
        current = spans.open_in(tx, session.active_run_id) if session.active_run_id else None
        return session, ([current] if current else []) + spans.leading_to(tx, session.span_id, _RECENT_SPANS)

    session, recent = await runtime.db.read(read)
    paths: list[str] = []
    for span in recent:
        after_id = span.after_id or (await snapshot_of(runtime, session)).id
        with suppress(Conflict):  # a snapshot that failed or was cleaned up must not stop a compaction
            changes = (await runtime.snapshots.changes(span.before_id, after_id)).changes
            paths += [shown(each.path) for each in changes if not is_folder(each.after or each.before)]
    unique = list(dict.fromkeys([*paths, *earlier]))
    sizes = accumulate(len(path.encode()) + 1 for path in unique)
    return tuple(path for path, size in zip(unique, sizes, strict=True) if size <= max_bytes)


MAX_SUMMARISED_ENTRIES = 20_000


@dataclass(frozen=True, slots=True)
class Covered:
    """What a compaction stands in for, by entry id: what no summary holds yet, and what it may quote."""

    unsummarised: dict[int, Message]
    carriable: dict[int, Message]
    pinned_ids: Sequence[int] = ()
    changed_files: tuple[str, ...] = ()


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
        """For a stored session."""
        previous = meter.context.compaction
        covered = await runtime.db.read(lambda tx: _covered(tx, session_id, meter.context, split))
        earlier = previous.changed_files if previous else ()
        files = await changed_files(runtime, session_id, earlier, max_bytes=split.summary)
        return await asyncio.to_thread(cls.of, meter, split, trigger, replace(covered, changed_files=files))

    @classmethod
    def of(cls, meter: Meter, split: Split, trigger: Trigger, covered: Covered) -> Self:
        """This blocks."""
        context, previous = meter.context, meter.context.compaction
        instructions = _committed(context, 0, context.instruction_count)
        candidates = {
            each: message for each, message in covered.carriable.items() if each not in instructions
        }
        draft = Compaction(
            trigger,
            "cut",
            _through_id(context, split),
            summarised_id=previous.summarised_id if previous else None,
            summary=summary.capped(previous.summary, split.summary) if previous else "",
            instruction_ids=tuple(instructions),
            carried=choose_carried(
                candidates, covered.pinned_ids, task_in(context, split, candidates), split
            ),
            changed_files=covered.changed_files,
            sample=context.sample,
            tokens_before=meter.total,
        )
        unsummarised = [message for each, message in covered.unsummarised.items() if each not in instructions]
        return cls(meter, split, draft, covered.carriable, unsummarised)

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


def _covered(tx: Transaction, session_id: int, context: Context, split: Split) -> Covered:
    previous, through_id = context.compaction, _through_id(context, split)
    instructions = _committed(context, 0, context.instruction_count)
    path = entries.ancestry(tx, through_id)
    removals = tombstones.on(tx, entries.ancestry(tx, context.tip_id))
    pinned = [
        each
        for each in pins.of(tx, session_id)
        if path.holds(tx, each) and each not in instructions and not removals.touches(each)
    ]
    # From the store, since the context has them masked, and lacks those that an earlier cut dropped.
    since = previous.summarised_id if previous else None
    found = removals.surviving(entries.path(tx, through_id, after=since, limit=MAX_SUMMARISED_ENTRIES))
    messages = {entry.id: entry.body for entry in found if isinstance(entry.body, Message)}
    return Covered(
        messages, messages | load_messages(tx, {*carried_ids(previous), *pinned, *instructions}), pinned
    )


def _through_id(context: Context, split: Split) -> int:
    covered = _committed(context, context.recent_from, split.keep_from)
    return max(covered) if covered or context.compaction is None else context.compaction.through_id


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
