"""Replays a file's history, oldest first, to find who wrote each of its lines."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from respool.sessions.rewind.file_history import Edit, FileHistory
from respool.store.tables.folder_history import NEVER
from respool.workspace.blame import Blame, Version, lines_of
from respool.workspace.changes import FileNode

Author = Edit | Literal["no_run", "unknown"]

_NO_FILE = b""  # in the place of a hash


class _Moment(NamedTuple):
    """A time at which the file was seen as `node`, or at which something happened that cannot be read."""

    at: int
    span_id: int
    kind: Literal["start", "sighting", "unreadable", "end"]
    node: FileNode | None = None
    edit: Edit | None = None


def line_authors(history: FileHistory, texts: Mapping[bytes, bytes | None]) -> Version[Author]:
    """The last version. Whatever changed between two moments is by an edit that was open then, or by no run."""
    replay = _Replay(texts, Blame(history.restored), is_blind=history.is_cut_short)
    for moment in sorted(_moments(history), key=lambda each: (each.at, each.span_id, each.kind == "end")):
        if moment.kind == "unreadable":
            replay.is_blind = True
        elif moment.edit and moment.kind == "end":
            replay.see(moment.node, moment.edit)
            replay.open_edits.remove(moment.edit)
        else:
            replay.see(moment.node, replay.open_edits[-1] if replay.open_edits else None)
            replay.open_edits += [moment.edit] if moment.edit else []
    replay.see(history.last, None)
    return replay.blame.current


def _moments(history: FileHistory) -> Iterator[_Moment]:
    for span, node in history.sightings.items():
        yield _Moment(span.opened_at, span.id, "sighting", node)
    for span in history.unreadable:
        yield _Moment(span.opened_at, span.id, "unreadable")
        yield _Moment(span.closed_at or NEVER, span.id, "unreadable")
    for edit in history.edits:
        yield _Moment(edit.span.opened_at, edit.span.id, "start", edit.before, edit)
        # A clock that was set back must not put an end before its start.
        yield _Moment(max(edit.closed_at, edit.span.opened_at), edit.span.id, "end", edit.after, edit)


@dataclass(slots=True)
class _Replay:
    """While it `is_blind`, something has happened since the last version that cannot be read."""

    texts: Mapping[bytes, bytes | None]
    blame: Blame[Author]
    is_blind: bool
    open_edits: list[Edit] = field(default_factory=list)
    digest: bytes | None = None

    def see(self, node: FileNode | None, edit: Edit | None) -> None:
        digest, data = (node.hash, self.texts.get(node.hash)) if node else (_NO_FILE, b"")
        if data is None:
            self.is_blind = True
            return
        if digest != self.digest:
            self._change(digest, lines_of(data), edit)
        self.digest, self.is_blind = digest, False

    def _change(self, digest: bytes, lines: list[str], edit: Edit | None) -> None:
        if self.is_blind:
            self.blame.find(digest, lines, "unknown")
        elif edit is None:
            self.blame.find(digest, lines, "no_run")
        elif _has_switched(edit):
            self.blame.find(digest, lines, edit)
        else:
            self.blame.write(digest, lines, self._authors_in(edit, lines))

    def _authors_in(self, edit: Edit, lines: list[str]) -> list[Author]:
        """Who wrote the lines that an edit brings: itself or, for a merge, the fork's turns."""
        own: list[Author] = [edit] * len(lines)
        if edit.fork is None:
            return own
        carried = self.blame.carry(line_authors(edit.fork, self.texts), lines, own)
        return [each if isinstance(each, Edit) else edit for each in carried]


def _has_switched(edit: Edit) -> bool:
    """Whether it went to another branch's commit or took a stash, which brings back what earlier turns wrote."""
    old, new = edit.git_before, edit.git_after
    if old is None or new is None:
        return False
    went_to_other_branch = old.branch != new.branch and new.branch in old.tips
    return went_to_other_branch or list(old.stashes) != list(new.stashes)
