"""The folded copy of each session's title. It proposes the titles that may match, and `TitleQuery` decides."""

from collections.abc import Mapping
from typing import Any

from respool.history import words
from respool.history.query import TitleQuery, folded_title
from respool.store.db.transaction import Transaction

BATCH_ROWS = 500
# More would hardly narrow a search further.
_MAX_WORDS = 8
_HOLDS = "folded_title LIKE ?"
_UNFOLDED = "title IS NOT NULL AND folded_title IS NULL"


def with_folded(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Columns of `sessions` to write. If the title is among them, so is its copy."""
    if "title" not in columns:
        return dict(columns)
    return {**columns, "folded_title": columns["title"] and folded_title(columns["title"])}


def may_match(query: TitleQuery) -> tuple[str, list[str]]:
    """A condition on a row of `sessions`, and its values. Folded text holds none of LIKE's wildcards."""
    if not query.words:
        literal = query.text.replace("!", "!!").replace("%", "!%").replace("_", "!_")
        return "LOWER(title) LIKE LOWER(?) ESCAPE '!'", [f"%{literal}%"]
    longest = sorted(query.words, key=len, reverse=True)[:_MAX_WORDS]
    wanted = [[keys[:_MAX_WORDS] for keys in words.alternatives(word)] for word in longest]
    either = (" OR ".join(" AND ".join([_HOLDS] * len(keys)) for keys in ways) for ways in wanted)
    has_words = " AND ".join(f"({each})" for each in either)
    patterns = [f"% {key} %" for ways in wanted for keys in ways for key in keys]
    return f"({_HOLDS} OR ({has_words}) OR ({_UNFOLDED}))", [f"%{query.part}%", *patterns]


def unfolded(tx: Transaction) -> list[tuple[int, str, str]]:
    """Some sessions whose title has no copy yet: the id, the title and that copy."""
    rows = tx.rows(f"SELECT id, title FROM sessions WHERE {_UNFOLDED} LIMIT ?", BATCH_ROWS)
    return [(session_id, title, folded_title(title)) for session_id, title in rows]


def fill_in(tx: Transaction, rows: list[tuple[int, str, str]]) -> None:
    """A session may have been renamed or deleted since its row was read."""
    for session_id, title, folded in rows:
        tx.run("UPDATE sessions SET folded_title = ? WHERE id = ? AND title = ?", folded, session_id, title)
