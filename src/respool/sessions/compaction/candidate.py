"""A compaction in the making: what it covers, what it carries word for word, and whether it would shrink anything."""

from collections.abc import Sequence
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
from respool.errors import Conflict
from respool.history.checkpoints import Span
from respool.history.entries import Compaction, Message, Trigger, UserMessage
from respool.history.sessions import Session
from respool.sessions.core.contexts import load_messages
from respool.sessions.core.workspaces import Workspaces
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import entries, pins, sessions, spans, tombstones
from respool.workspace.changes import is_folder, shown

# Older changes come from the list of the compaction before.
_RECENT_SPANS = 200
MAX_SUMMARISED_ENTRIES = 20_000


@dataclass(frozen=True, slots=True)
class Covered:
    """What a compaction stands in for, by entry id: what no summary holds yet, and what it may quote."""

    unsummarised: dict[int, Message]
    carriable: dict[int, Message]
    pinned_ids: Sequence[int] = ()
    changed_files: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Candidate:
    """A compaction that lacks only its new summary. As it is, `draft` just cuts the older turns."""

    meter: Meter
    split: Split
    draft: Compaction
    carried: dict[int, Message]
    unsummarised: list[Message]

    @classmethod
    def of(cls, meter: Meter, split: Split, trigger: Trigger, covered: Covered) -> Self:
        """This blocks."""
        context, previous = meter.context, meter.context.compaction
        instructions = _committed(context, 0, context.instruction_count)
        quotable = {each: message for each, message in covered.carriable.items() if each not in instructions}
        draft = Compaction(
            trigger,
            "cut",
            _through_id(context, split),
            summarised_id=previous.summarised_id if previous else None,
            summary=summary.capped(previous.summary, split.summary) if previous else "",
            instruction_ids=tuple(instructions),
            carried=choose_carried(quotable, covered.pinned_ids, _task_in(context, split, quotable), split),
            changed_files=covered.changed_files,
            sample=context.sample,
            tokens_before=meter.total,
        )
        unsummarised = [message for each, message in covered.unsummarised.items() if each not in instructions]
        return cls(meter, split, draft, covered.carriable, unsummarised)

    def cut(self) -> Compaction | None:
        """The compaction that needs no model. None if even that would not shrink the context."""
        return self._if_it_shrinks(self.draft)

    def with_summary(self, text: str) -> Compaction | None:
        """None if it would not shrink the context."""
        summarised = replace(self.draft, method="summary", summary=text, summarised_id=self.draft.through_id)
        return self._if_it_shrinks(summarised)

    def forecast(self) -> int:
        """The tokens afterwards, if the summary comes out at its cap."""
        longest = replace(self.draft, method="summary", summary="x" * PROSE_BYTES * self.split.summary)
        shrunk = self._if_it_shrinks(longest)
        return shrunk.tokens_after if shrunk else self.meter.total

    def _if_it_shrinks(self, compaction: Compaction) -> Compaction | None:
        after = Meter(self.meter.context.compacted(0, compaction, self.carried), self.meter.budget)
        return replace(compaction, tokens_after=after.total) if after.total < self.meter.total else None


async def gather(
    db: Database, workspaces: Workspaces, session_id: int, context: Context, split: Split
) -> Covered:
    """What a compaction of a stored session covers."""
    covered = await db.read(lambda tx: _covered(tx, session_id, context, split))
    paths = await _changed_files(db, workspaces, session_id)
    earlier = context.compaction.changed_files if context.compaction else ()
    unique = list(dict.fromkeys([*paths, *earlier]))
    sizes = accumulate(len(path.encode()) + 1 for path in unique)
    fitting = tuple(path for path, size in zip(unique, sizes, strict=True) if size <= split.summary)
    return replace(covered, changed_files=fitting)


async def _changed_files(db: Database, workspaces: Workspaces, session_id: int) -> list[str]:
    """The paths that the session's runs changed, latest first."""

    def read(tx: Transaction) -> tuple[Session, list[Span]]:
        session = sessions.get(tx, session_id)
        current = spans.open_in(tx, session.active_run_id) if session.active_run_id else None
        closed = spans.leading_to(tx, session.span_id, _RECENT_SPANS)
        return session, [current, *closed] if current else closed

    session, recent = await db.read(read)
    paths: list[str] = []
    for span in recent:
        after_id = span.after_id or (await workspaces.snapshot(db, session)).id
        with suppress(Conflict):  # a snapshot that failed or was cleaned up must not stop a compaction
            changes = (await workspaces.snapshots.changes(span.before_id, after_id)).changes
            paths += [shown(each.path) for each in changes if not is_folder(each.after or each.before)]
    return paths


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


def _task_in(context: Context, split: Split, candidates: dict[int, Message]) -> int | None:
    """The user's last message, if the compaction covers it."""
    if any(map(_is_from_user, context.messages[split.keep_from :])):
        return None
    return max((each for each, message in candidates.items() if _is_from_user(message)), default=None)


def _is_from_user(message: Message) -> bool:
    return isinstance(message, UserMessage) and message.role == "user"
