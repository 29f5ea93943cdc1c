"""Chooses the words that code carries through a compaction, because summaries forget rules and invent others."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import chain

from respool.context.excerpts import fair_cap
from respool.context.plan import Split
from respool.context.tokens import prose_tokens
from respool.history.entries import Carried, Message, UserMessage, text_of
from respool.text import is_blank

SHORT_CHARACTERS = 280

_QUOTING_TOKENS = 4
_SOUNDS_LASTING = re.compile(r"\b(always|never|rule|remember|from now on)\b", re.IGNORECASE)
# Passing remarks use these too, and a long session has enough of those to fill the budget.
_SOUNDS_LIKE_A_RULE = re.compile(r"\b(must|only|don't|do not|avoid|important)\b", re.IGNORECASE)


def choose_carried(
    candidates: Mapping[int, Message], pinned_ids: Collection[int], task_id: int | None, split: Split
) -> tuple[Carried, ...]:
    """The messages to carry. `task_id` is the one still being worked on, if the cut falls inside its run."""
    pinned = _sharing({each: text_of(candidates[each]) for each in pinned_ids}, split.pinned)
    words = {
        entry_id: message
        for entry_id, message in sorted(candidates.items())
        if isinstance(message, UserMessage) and entry_id not in pinned_ids and not is_blank(text_of(message))
    }
    chosen = [replace(each, is_pinned=True) for each in pinned] + list(_own_words(words, task_id, split))
    return tuple(sorted(chosen, key=lambda each: each.entry_id))


def _own_words(words: Mapping[int, UserMessage], task_id: int | None, split: Split) -> Iterator[Carried]:
    spent, said = 0, set()
    if task_id is not None and task_id in words:
        task = text_of(words[task_id])
        allowance = min(split.own_words, split.shown_words) // 2
        yield from _sharing({task_id: task}, allowance)
        spent = min(prose_tokens(task), allowance)
        said.add(task)
    for entry_id in _by_priority(words):
        text = text_of(words[entry_id])
        cost = prose_tokens(text) + _QUOTING_TOKENS
        if text not in said and spent + cost <= split.own_words:
            spent += cost
            said.add(text)
            yield Carried(entry_id, limit=None if spent <= split.shown_words else 0)


def _by_priority(words: Mapping[int, UserMessage]) -> Iterator[int]:
    """Short messages first, since that is where rules are given.

    Two orders take turns. By length alone, a flood of "go on" would push out a rule. By age alone, early
    chatter would keep out every later one.
    """
    texts = {entry_id: text_of(message) for entry_id, message in words.items()}

    def likely_rules_first(entry_id: int) -> tuple[int, bool, int]:
        size_class = (len(texts[entry_id]) // SHORT_CHARACTERS).bit_length()
        return size_class, words[entry_id].role == "user", -_likeness_to_a_rule(texts[entry_id])

    shortest_first = sorted(texts, key=lambda entry_id: len(texts[entry_id]))
    return chain.from_iterable(zip(sorted(texts, key=likely_rules_first), shortest_first, strict=True))


def _likeness_to_a_rule(text: str) -> int:
    if _SOUNDS_LASTING.search(text):
        return 2
    return 1 if _SOUNDS_LIKE_A_RULE.search(text) else 0


def _sharing(texts: Mapping[int, str], tokens: int) -> list[Carried]:
    """All of `texts`, with the longest abridged as far as it takes to fit."""
    sizes = {entry_id: prose_tokens(text) for entry_id, text in texts.items()}
    cap = fair_cap(list(sizes.values()), tokens)
    return [
        Carried(entry_id, None if size <= cap else len(texts[entry_id]) * cap // size)
        for entry_id, size in sizes.items()
    ]
