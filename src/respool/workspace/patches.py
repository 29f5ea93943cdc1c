"""Changes as patches that `git apply` accepts."""

import hashlib
import os
import re
import stat
from array import array
from collections.abc import Callable, Iterator
from dataclasses import replace
from difflib import Match, SequenceMatcher
from io import BytesIO, StringIO
from itertools import accumulate
from typing import Literal, NamedTuple

from respool.text import slices_of_lines
from respool.workspace import change_notes
from respool.workspace.changes import Delta, FileNode, FilePatch, Kind, is_folder, is_unknown


class Matcher(SequenceMatcher[str]):
    """A line matcher that counts its steps and stops at a limit, since difflib's takes cubic time on some inputs."""

    def __init__(self, old: str, new: str, budget: int) -> None:
        self._old, self._new = _lines(old), _lines(new)
        super().__init__(None, self._old, self._new)
        places = self.b2j  # type: ignore[attr-defined]  # documented, but missing from the stubs
        costs = (1 + len(places.get(line, ())) for line in self._old)
        self._cost_before = array("q", accumulate(costs, initial=0))
        self._budget = budget
        self.spent = 0

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        ahi = len(self._old) if ahi is None else ahi
        bhi = len(self._new) if bhi is None else bhi
        if size := self._shared(range(alo, ahi), range(blo, bhi)):
            return Match(alo, blo, size)
        if size := self._shared(range(alo, ahi)[::-1], range(blo, bhi)[::-1]):
            return Match(ahi - size, bhi - size, size)
        cost = self._cost_before[ahi] - self._cost_before[alo]
        if self.spent + cost > self._budget:
            return Match(alo, blo, 0)
        self.spent += cost
        return super().find_longest_match(alo, ahi, blo, bhi)

    def hunks(self) -> Iterator[str]:
        for group in self.get_grouped_opcodes():
            yield f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@\n"
            for tag, old_start, old_end, new_start, new_end in group:
                yield from _marked(" " if tag == "equal" else "-", self._old[old_start:old_end])
                if tag != "equal":
                    yield from _marked("+", self._new[new_start:new_end])

    def _shared(self, old: range, new: range) -> int:
        """How many lines are equal, from the first of each range on."""
        pairs = enumerate(zip(old, new, strict=False))
        mismatches = (count for count, (i, j) in pairs if self._old[i] != self._new[j])
        return next(mismatches, min(len(old), len(new)))


def _lines(text: str) -> list[str]:
    """With their ends. Equal lines are mostly one object: a file may have millions of short ones."""
    lines: list[str] = []
    for piece in slices_of_lines(text):
        seen: dict[str, str] = {}
        lines += [seen.setdefault(line, line) for line in StringIO(piece, newline="\n")]
    return lines


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line if line.endswith("\n") else f"{mark}{line}\n\\ No newline at end of file\n"


MAX_FILE_BYTES = 4 * 2**20
MAX_TOTAL_BYTES = 32 * 2**20
MAX_FILE_STEPS = 2_000_000
MAX_TOTAL_STEPS = 10_000_000

_NEEDS_QUOTING = re.compile(rb'[^ -~]|["\\]')


class _Side(NamedTuple):
    """The old or the new version of a file."""

    mode: str
    text: str
    object_id: str


_NO_FILE = _Side("", "", "0" * 12)


class Patcher:
    """Writes the patches of one delta, within a budget of bytes and of steps."""

    def __init__(self, read_blob: Callable[[str, bytes], bytes]) -> None:
        self._read_blob = read_blob
        self._bytes_left, self._steps_left = MAX_TOTAL_BYTES, MAX_TOTAL_STEPS

    def patches(self, delta: Delta) -> list[FilePatch]:
        """One for each file or link that changed. Git has no words for folders."""
        patches = []
        for path, before, after in delta.changes:
            old, new = _with_content(before), _with_content(after)
            if old or new:
                made = self._patch(path, old, new, path in delta.secret)
                patches.append(replace(made, notes=(*change_notes.of_nodes(before, after), *made.notes)))
        return patches

    def _patch(
        self, path: str, before: FileNode | None, after: FileNode | None, is_secret: bool
    ) -> FilePatch:
        status: Literal["added", "modified", "deleted"] = "deleted"
        if after:
            status = "modified" if before else "added"
        if is_secret:
            return FilePatch(path, status, False, None, is_secret=True)
        if before and after and (before.kind, before.hash) == (after.kind, after.hash):
            modes = _mode_lines(_git_mode(before), _git_mode(after))
            return FilePatch(path, status, False, _title(path) + modes if modes else None)
        sizes = [node.size for node in (before, after) if node]
        unshown = FilePatch(path, status, False, None)
        too_large = change_notes.with_sizes("too large to show", before, after)
        if sum(sizes) > self._bytes_left:
            note = too_large if max(sizes) > MAX_FILE_BYTES else "not shown: the whole diff is too large"
            return replace(unshown, notes=(note,))
        old, new = self._side(path, before), self._side(path, after)
        if old is None or new is None:
            return replace(unshown, is_binary=True, notes=(change_notes.with_sizes("binary", before, after),))
        if max(sizes) > MAX_FILE_BYTES:
            return replace(unshown, notes=(too_large,))
        self._bytes_left -= sum(sizes)
        if before and after and before.kind is not after.kind:
            return replace(unshown, patch=self._diff(path, old, _NO_FILE) + self._diff(path, _NO_FILE, new))
        shown = replace(unshown, patch=self._diff(path, old, new))
        if not (before and after):
            return shown
        notes = tuple(change_notes.of_texts(old.text, new.text))
        return replace(shown, notes=notes, readable_patch=self._readable(path, old, new))

    def _readable(self, path: str, old: _Side, new: _Side) -> str | None:
        if not change_notes.differ_in_form(old.text, new.text):
            return None
        return self._diff(path, *(side._replace(text=change_notes.plain(side.text)) for side in (old, new)))

    def _side(self, path: str, node: FileNode | None) -> _Side | None:
        """One version of a file, or None if it is binary."""
        if node is None:
            return _NO_FILE
        data = self._read_blob(path, node.hash)
        if b"\0" in data:
            return None
        try:
            text = data.decode()
        except UnicodeDecodeError:
            return None
        object_id = hashlib.sha1(b"blob %d\0%s" % (len(data), data), usedforsecurity=False).hexdigest()
        return _Side(_git_mode(node), text, object_id[:12])

    def _diff(self, path: str, old: _Side, new: _Side) -> str:
        matcher = Matcher(old.text, new.text, min(MAX_FILE_STEPS, self._steps_left))
        written = BytesIO()  # a join would hold an object for each line
        written.writelines(line.encode() for line in matcher.hunks())
        hunks = written.getvalue().decode()
        self._steps_left -= matcher.spent
        mode = f" {new.mode}" if old.mode == new.mode else ""
        index = f"index {old.object_id}..{new.object_id}{mode}\n"
        names = f"--- {_label('a', path, old)}\n+++ {_label('b', path, new)}\n" if hunks else ""
        return _title(path) + _mode_lines(old.mode, new.mode) + index + names + hunks


def _with_content(node: FileNode | None) -> FileNode | None:
    return None if is_folder(node) or is_unknown(node) else node


def _git_mode(node: FileNode) -> str:
    if node.kind is Kind.LINK:
        return "120000"
    return "100755" if node.mode & stat.S_IXUSR else "100644"


def _mode_lines(old: str, new: str) -> str:
    if old and new:
        return "" if old == new else f"old mode {old}\nnew mode {new}\n"
    return f"deleted file mode {old}\n" if old else f"new file mode {new}\n"


def _title(path: str) -> str:
    return f"diff --git {_quoted(f'a/{path}')} {_quoted(f'b/{path}')}\n"


def _label(prefix: str, path: str, side: _Side) -> str:
    """A tab marks the end of a name that has spaces."""
    return _quoted(f"{prefix}/{path}") + "\t" * (" " in path) if side.mode else "/dev/null"


def _quoted(path: str) -> str:
    escaped, count = _NEEDS_QUOTING.subn(lambda match: b"\\%03o" % match[0][0], os.fsencode(path))
    return f'"{escaped.decode()}"' if count else path
