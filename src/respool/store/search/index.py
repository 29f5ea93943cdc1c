"""The search index. Entry ids only rise, so it follows the history behind a watermark, and no turn waits for it."""

from collections.abc import Iterable
from dataclasses import dataclass

from respool.history import words
from respool.history.entries import Body, Entry, ToolResult, decode
from respool.history.searchable import searchable_text
from respool.store.db.packing import DAMAGE
from respool.store.db.transaction import Row, Transaction
from respool.store.search import segments, word_index
from respool.store.tables import blobs
from respool.store.tables.entries import line_of

BATCH_ENTRIES = 1024
BATCH_CHARACTERS = 200_000
PURGE_STEP_PAGES = 500
# An entry goes into the index in one write. One with more words than this is filed under `ANY_WORD` instead,
# which makes it a candidate in every search.
MAX_KEYS = 50_000
ANY_WORD = "§any"
# These would be a fifth of the index, and hardly narrow a search. Every entry counts as a candidate for them.
COMMON_WORDS = frozenset(
    """
    a about after all also an and any are as at be been before being both but by can could do does e each
    either for from has have how i if in into is it its may more most must no not of on one only or other s
    same see should since so some such t than that the their them then there these they this those to up use
    used using was we were what when where whether which while will with without would you your
    """.split()  # noqa: SIM905
)

_BATCH_STORED_BYTES = 2**20
# This much prose, compressed, is sure to fill a batch.
_DUE_BYTES = 2**18

_BYTES_AFTER = """
SELECT (SELECT COALESCE(SUM(LENGTH(payload)), 0) FROM entries WHERE id > ?)
    + (SELECT COALESCE(SUM(b.size), 0) FROM entry_blobs e JOIN blobs b ON b.id = e.blob_id WHERE e.entry_id > ?)"""


@dataclass(frozen=True, slots=True)
class IndexBatch:
    """The words of each entry that follows `after_id`, up to some point."""

    after_id: int
    documents: dict[int, str]
    erasures: int = 0


def indexed_id(tx: Transaction) -> int:
    """The watermark. An index that was made by other rules counts as empty."""
    return tx.value("SELECT indexed_id FROM search_state WHERE rules = ?", words.RULES) or 0


def newest_id(tx: Transaction) -> int:
    return tx.value("SELECT MAX(id) FROM entries") or 0


def is_due(tx: Transaction) -> bool:
    """Whether a whole batch waits. Each one spells out its words anew, so small ones take far more room."""
    watermark = indexed_id(tx)
    if newest_id(tx) - watermark >= BATCH_ENTRIES:
        return True
    return bool(tx.value(_BYTES_AFTER, watermark, watermark) >= _DUE_BYTES)


def next_batch(tx: Transaction, through_id: int) -> IndexBatch:
    """The slow half of indexing, which only reads."""
    batch = IndexBatch(indexed_id(tx), {}, _erasures(tx))
    size = 0
    for entry_id, line_id, payload in _next_rows(tx, batch.after_id, through_id):
        try:
            batch.documents[entry_id] = _words_of(tx, decode(blobs.content(tx, payload)), line_id)
        except DAMAGE:  # `doctor` reports it, and it must not keep the others from being found
            batch.documents[entry_id] = ""
        size += len(batch.documents[entry_id])
        if size > BATCH_CHARACTERS:
            break
    return batch


def add(tx: Transaction, batch: IndexBatch) -> None:
    """Since the batch was read, the index may have been emptied, or some of its entries deleted or erased."""
    if indexed_id(tx) != batch.after_id or _erasures(tx) != batch.erasures:
        return
    if batch.after_id == 0:
        reset(tx)
    last_id = max(batch.documents)
    kept = set(tx.column("SELECT id FROM entries WHERE id > ? AND id <= ?", batch.after_id, last_id))
    word_index.of(tx).add({each: document for each, document in batch.documents.items() if each in kept})
    tx.run("UPDATE search_state SET indexed_id = ?", last_id)


def reset(tx: Transaction) -> None:
    """Empty the index, even a damaged one. Catching up then rebuilds it."""
    word_index.of(tx).clear()
    tx.run("UPDATE search_state SET indexed_id = 0, rules = ?, purge = NULL", words.RULES)


def forget(tx: Transaction, entries: Iterable[Entry]) -> None:
    """Call this in the transaction that deletes `entries`, while they and their blobs are still there.

    Their words stay in the index's pages until `purge_step` is done.
    """
    if not (watermark := indexed_id(tx)):
        reset(tx)
    # FTS5 starts a new segment whenever an id is lower than the one before.
    indexed = sorted((entry for entry in entries if entry.id <= watermark), key=lambda entry: entry.id)
    for entry in indexed:
        word_index.of(tx).remove(entry.id, _document(tx, entry))
    if indexed:
        tx.run("UPDATE search_state SET purge = 'due'")


def add_again(tx: Transaction, entries: Iterable[Entry]) -> None:
    """Call this once an erasure has changed entries that `forget` was given, with the oldest first."""
    watermark = indexed_id(tx)
    for entry in entries:
        if entry.id <= watermark:
            word_index.of(tx).add({entry.id: _document(tx, entry)})
    tx.run("UPDATE search_state SET erasures = erasures + 1")


def purge_step(tx: Transaction) -> bool:
    """Do a bounded part of erasing forgotten words from the index's pages. Returns whether more is to do."""
    purge = tx.value("SELECT purge FROM search_state")
    if purge is None:
        return False
    is_merging = False
    if tx.dialect == "sqlite":  # PostgreSQL's own vacuum sees to its pages
        if purge == "due" and not segments.start_full_merge(tx):
            reset(tx)
            return False
        is_merging = segments.merge(tx, PURGE_STEP_PAGES)
    tx.run("UPDATE search_state SET purge = ?", "merging" if is_merging else None)
    return is_merging


def load_whole(tx: Transaction, entry: Entry) -> Entry:
    _fill(tx, entry.body)
    return entry


def line_key(line_id: int) -> str:
    """A word that no text can hold. With it, a search in one session skips over all others."""
    return f"§{line_id}"


def _erasures(tx: Transaction) -> int:
    return int(tx.value("SELECT erasures FROM search_state"))


def _next_rows(tx: Transaction, after_id: int, through_id: int) -> list[Row]:
    """The id, the line and the payload of the entries that one batch may take, in two statements."""
    between = "FROM entries WHERE id > ? AND id <= ? ORDER BY id"
    last_id, size = after_id, 0
    for entry_id, length in tx.rows(
        f"SELECT id, LENGTH(payload) {between} LIMIT ?", after_id, through_id, BATCH_ENTRIES
    ):
        last_id, size = entry_id, size + length
        if size > _BATCH_STORED_BYTES:
            break
    return tx.rows(f"SELECT id, COALESCE(line_id, id), payload {between}", after_id, last_id)


def _fill(tx: Transaction, body: Body) -> None:
    if isinstance(body, ToolResult) and body.whole:
        blobs.fill(tx, [body.whole])


def _document(tx: Transaction, entry: Entry) -> str:
    return _words_of(tx, entry.body, line_of(tx, entry.id))


def _words_of(tx: Transaction, body: Body, line_id: int) -> str:
    _fill(tx, body)
    keys = words.keys_in(searchable_text(body)) - COMMON_WORDS
    if len(keys) > MAX_KEYS:
        keys = {ANY_WORD}
    return " ".join([line_key(line_id), *keys])
