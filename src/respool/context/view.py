"""The context: a path of entries, as the messages that a model is shown."""

from collections.abc import Iterable, Sequence

from respool.context import masks
from respool.context.header import header_message
from respool.context.tokens import Weight, weigh
from respool.history.entries import (
    AssistantMessage,
    Compaction,
    Entry,
    Mask,
    Message,
    Sample,
    Tombstone,
    UserMessage,
)
from respool.history.immutable import immutable, replace


@immutable
class ContextItem:
    """A message as it is shown. `entry_id` is None while it is not yet committed."""

    entry_id: int | None
    message: Message
    weight: Weight


@immutable
class Context:
    """What a model is shown. It is immutable, so branches share it, and extending it costs only the new entries.

    Its items are the instructions that open the conversation, then the header that stands for what was
    compacted, then the recent messages. `revision` is the id of the last entry that edited earlier ones.
    """

    tip_id: int | None = None
    items: tuple[ContextItem, ...] = ()
    messages: tuple[Message, ...] = ()
    weight: Weight = Weight()
    compaction: Compaction | None = None
    sample: Sample | None = None
    revision: int = 0

    @property
    def instruction_count(self) -> int:
        for count, message in enumerate(self.messages):
            if not isinstance(message, UserMessage) or message.role == "user":
                return count
        return len(self.messages)

    @property
    def recent_from(self) -> int:
        """The index of the first item that a compaction could still cover."""
        return self.instruction_count + (self.compaction is not None)

    @property
    def unedited_from(self) -> int:
        """The index behind the last item that is older than the last edit."""
        if not self.revision:
            return 0
        older = (n for n, item in enumerate(self.items, 1) if item.entry_id and item.entry_id < self.revision)
        return max(older, default=0)

    def staging(self, messages: Sequence[Message]) -> "Context":
        """The context as it will be once `messages` are committed."""
        return self._with([_item(None, message) for message in messages])

    def extended(self, entries: Iterable[Entry]) -> "Context":
        """The context with these messages and masks added. For a compaction, see `compacted`.

        What a tombstone removes must be gone already.
        """
        context, tip_id = self, self.tip_id
        added: list[ContextItem] = []
        for entry in entries:
            if isinstance(entry.body, Mask):
                context = context._with(added)._masked(entry.id, entry.body)
                added = []
            elif isinstance(entry.body, Tombstone):
                context = replace(context, revision=entry.id)
            elif not isinstance(entry.body, Compaction):
                added.append(_item(entry.id, entry.body))
            tip_id = entry.id
        return replace(context._with(added), tip_id=tip_id)

    def compacted(self, entry_id: int, compaction: Compaction, carried: dict[int, Message]) -> "Context":
        """The context after a compaction. `carried` holds the message of every entry that it names."""
        opening = [_item(each, carried[each]) for each in compaction.instruction_ids]
        header = _item(entry_id, header_message(compaction, carried))
        previous_header = self.instruction_count if self.compaction else None
        recent = [
            item
            for index, item in enumerate(self.items)
            if index != previous_header and (item.entry_id is None or item.entry_id > compaction.through_id)
        ]
        empty = Context(entry_id, compaction=compaction, revision=entry_id)
        return replace(empty._with([*opening, header, *recent]), sample=compaction.sample)

    def outline(self) -> "Context":
        """A context without text that a meter finds just as full, and that messages can extend in the same way.

        It has an item for the opening instructions, one for the last answer and what follows it, and one for the rest.
        """
        start = self.instruction_count
        answers = (n for n in reversed(range(len(self.items))) if self.messages[n].kind == "assistant")
        end = next(answers, len(self.items))
        stretches: list[tuple[Message, Sequence[ContextItem]]] = [
            (UserMessage((), "system"), self.items[:start]),
            (UserMessage(()), self.items[start:end]),
            (AssistantMessage(()), self.items[end:]),
        ]
        items = [ContextItem(None, message, _weight_of(some)) for message, some in stretches if some]
        return replace(Context(self.tip_id)._with(items), sample=self.sample)

    def _with(self, added: Sequence[ContextItem]) -> "Context":
        if not added:
            return self
        messages = tuple([item.message for item in added])
        sample = self.sample
        for message in messages:
            if isinstance(message, AssistantMessage) and message.sample:
                sample = message.sample
        items, weight = self.items + tuple(added), self.weight + _weight_of(added)
        return Context(
            self.tip_id, items, self.messages + messages, weight, self.compaction, sample, self.revision
        )

    def _masked(self, entry_id: int, mask: Mask) -> "Context":
        items = []
        for item in self.items:
            shown = masks.apply(mask, item.entry_id, item.message)
            items.append(item if shown is item.message else _item(item.entry_id, shown))
        context = Context(entry_id, compaction=self.compaction, revision=entry_id)._with(items)
        return replace(context, sample=self.sample)


def last_compaction(path: Sequence[Entry]) -> Compaction | None:
    return next((entry.body for entry in reversed(path) if isinstance(entry.body, Compaction)), None)


def carried_ids(compaction: Compaction | None) -> list[int]:
    if compaction is None:
        return []
    return [*compaction.instruction_ids, *(each.entry_id for each in compaction.carried)]


def build(path: Sequence[Entry], carried: dict[int, Message]) -> Context:
    """The context at the end of `path`, which need not reach back past what its last compaction covers."""
    for index in reversed(range(len(path))):
        compaction = path[index].body
        if isinstance(compaction, Compaction):
            before = Context().extended(path[:index])
            return before.compacted(path[index].id, compaction, carried).extended(path[index + 1 :])
    return Context().extended(path)


def _weight_of(items: Sequence[ContextItem]) -> Weight:
    return sum([item.weight for item in items], Weight())


def _item(entry_id: int | None, message: Message) -> ContextItem:
    shown = masks.without_oversized_images(message) if weigh(message).images else message
    return ContextItem(entry_id, shown, weigh(shown))
