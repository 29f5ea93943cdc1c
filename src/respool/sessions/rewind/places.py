"""Names a point of a session by its turn, and tells when files and conversation are at different ones."""

from dataclasses import dataclass

from respool.history.entries import UserMessage, text_of
from respool.history.runs import MERGED, Run
from respool.history.sessions import Session, title_from
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, entries, runs, sessions, spans
from respool.store.tables.entries import Ancestry
from respool.text import one_line

# How far to look for the message that an entry without a run follows.
_NEARBY_ENTRIES = 64
_QUOTE_LENGTH = 40


@dataclass(frozen=True, slots=True)
class Turn:
    """A turn as people know it: by how its input begins or, for a merge, by the fork."""

    run: Run | None
    name: str | None

    @property
    def is_merge(self) -> bool:
        return self.run is not None and self.run.code == MERGED.code

    @property
    def phrase(self) -> str:
        """Its name inside a sentence."""
        if self.is_merge:
            return f"the merge of {self.name}"
        return f"“{one_line(self.name, _QUOTE_LENGTH)}”" if self.name else "a turn without a message"


@dataclass(frozen=True, slots=True)
class Apart:
    """Files and conversation stand at different turns. The files are as `files_run_id` left them, or at the start."""

    files_run_id: int | None
    message: str


def turn_of(tx: Transaction, run: Run) -> Turn:
    opening = entries.get_all(tx, checkpoints.opening_of(tx, run))
    messages = [each.body for each in opening if isinstance(each.body, UserMessage)]
    if run.code == MERGED.code and messages:
        # What the model is told begins with: Merged the fork "TITLE" (ses_ID)
        return Turn(run, text_of(messages[0]).partition(" (ses_")[0].removeprefix("Merged "))
    return Turn(run, title_from(messages))


def turn_at(tx: Transaction, entry_id: int | None) -> Turn | None:
    """The last turn on the way to an entry. None at the start."""
    if entry_id is None:
        return None
    run = _run(tx, checkpoints.run_at(tx, entry_id))
    if run:
        return turn_of(tx, run)
    for entry in reversed(entries.path(tx, entry_id, limit=_NEARBY_ENTRIES)):
        run = _run(tx, entry.run_id)
        if run:
            return turn_of(tx, run)
        if isinstance(entry.body, UserMessage) and entry.body.role == "user":
            return Turn(None, title_from([entry.body]))
    return Turn(None, None)


def place_of(tx: Transaction, entry_id: int | None) -> str:
    turn = turn_at(tx, entry_id)
    return f"the end of {turn.phrase}" if turn else "the start"


def apart(tx: Transaction, session: Session) -> Apart | None:
    """None while the files are as the conversation's last turn that changed any left them."""
    if session.workspace is None:
        return None
    span_id = _span_of_folder(tx, session)
    span = spans.find(tx, span_id) if span_id else None
    if span_id and span is None:  # clean-up has taken it
        return None
    path = entries.ancestry(tx, session.head_id)
    files_run_id = span.run_id if span else None
    if files_run_id == _last_writer(tx, session, path):
        return None
    files = _files_at(tx, session, files_run_id, path) if files_run_id else "as they were at the start"
    message = f"The files are {files}, but the conversation is at {place_of(tx, session.head_id)}."
    return Apart(files_run_id, message)


def _span_of_folder(tx: Transaction, session: Session) -> int | None:
    """A fork that shares its parent's folder has the parent's files, until it changes any itself."""
    parent = sessions.get(tx, session.parent_id) if session.parent_id else None
    if parent is None or parent.deleted_at or parent.workspace != session.workspace:
        return session.span_id
    is_untouched = session.span_id == checkpoints.first(tx, session.id).span_id
    return parent.span_id if is_untouched else session.span_id


def _files_at(tx: Transaction, session: Session, run_id: int, path: Ancestry) -> str:
    run = _run(tx, run_id)
    if run and _is_on(tx, run, path):
        return f"as {turn_of(tx, run).phrase} left them"
    if run is None or sessions.get(tx, run.session_id).deleted_at:
        return "as a deleted session left them"
    where = "before it was rewound" if run.session_id == session.id else "in another session"
    return f"as {turn_of(tx, run).phrase} left them {where}"


def _last_writer(tx: Transaction, session: Session, path: Ancestry) -> int | None:
    """The id of the last run on a path that changed files."""
    for each in (session, *sessions.ancestors(tx, session)):
        for run_id in checkpoints.writing_runs(tx, each.id, session.head_id):
            if _is_on(tx, runs.get(tx, run_id), path):
                return run_id
    return None


def _is_on(tx: Transaction, run: Run, path: Ancestry) -> bool:
    """Its input is enough: a rewind to before a compaction may stop in the middle of a run."""
    first_id = next(iter(checkpoints.opening_of(tx, run)), run.end_id)
    return path.holds(tx, first_id)


def _run(tx: Transaction, run_id: int | None) -> Run | None:
    return runs.by_id(tx, [run_id]).get(run_id or 0)
