"""Ignore files as git reads them: which are in force in a folder, and what their patterns match."""

import os
import re
import stat
from collections.abc import Container, Iterable
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from respool.workspace.changes import SkipReason
from respool.workspace.reader import FOLDER_FLAGS, FileReader, LeftOut, closing_fd, lstat

_TOKEN = re.compile(rb"\\.|\[[!^]?+\]?+(?:\[:[a-z]*:\]|\\.|[^\]\\])*+\]|\*+|.", re.DOTALL)
_MEMBER = re.compile(rb"\[:([a-z]*):\]|(\\.|.)(?:-(\\.|.))?", re.DOTALL)
_WITHOUT_TRAILING_SPACES = re.compile(rb"(?: *+(?:\\.?|[^ ]))*+", re.DOTALL)
_CLASSES = {
    b"alnum": rb"a-zA-Z0-9",
    b"alpha": rb"a-zA-Z",
    b"blank": rb" \t",
    b"cntrl": rb"\x00-\x1f\x7f",
    b"digit": rb"0-9",
    b"graph": rb"!-~",
    b"lower": rb"a-z",
    b"print": rb" -~",
    b"punct": rb"!-/:-@\[-`{-~",
    b"space": rb" \t\n\r",
    b"upper": rb"A-Z",
    b"xdigit": rb"0-9a-fA-F",
}
_NOTHING = rb"(?!)"
MAX_IGNORE_FILE_BYTES = 2**18


class Pattern(NamedTuple):
    """One line of an ignore file. It matches bytes, and never backtracks without bound."""

    regex: re.Pattern[bytes]
    ignores: bool
    is_for_folders: bool
    is_anchored: bool  # matched against the path below the ignore file, not just the name


class IgnoreFile(NamedTuple):
    text: bytes
    below: bytes  # the way from the file's folder to the one in question, with a final slash


Rules = tuple[IgnoreFile, ...]  # the file that takes precedence comes first


def is_ignored(rules: Rules, name: str, is_folder: bool) -> bool:
    raw = os.fsencode(name) + b"/"
    for text, below in rules:
        for regex, ignores, is_for_folders, is_anchored in _parse(text):
            if (is_folder or not is_for_folders) and regex.fullmatch(below + raw if is_anchored else raw):
                return ignores
    return False


def descend(rules: Rules, name: str) -> Rules:
    step = os.fsencode(name) + b"/"
    return tuple([IgnoreFile(text, below + step) for text, below in rules])


def with_own(
    rules: Rules, reader: FileReader, folder: int, names: Container[str], excludes: list[bytes]
) -> Rules:
    """Add a folder's own ignore files to those it inherits. A repository inherits none, and has its `excludes`."""
    if ".git" in names:
        rules = _read(reader, folder, ".git", "info", "exclude") + from_files(excludes)
    return _read(reader, folder, ".gitignore") + rules if ".gitignore" in names else rules


def inherited(reader: FileReader, top: Path, root: Path, excludes: list[bytes]) -> Rules | None:
    """The rules of the repository at `top` around a workspace. None if they ignore the workspace itself."""
    rules: Rules = ()
    names = [".git", ".gitignore"]
    for name in root.relative_to(top).parts:
        try:
            with closing_fd(os.open(top, os.O_RDONLY | os.O_DIRECTORY)) as folder:
                rules = with_own(rules, reader, folder, names, excludes)
        except PermissionError:
            return None
        if is_ignored(rules, name, is_folder=True):
            return None
        top, rules, names = top / name, descend(rules, name), [".gitignore"]
    return rules


def from_files(texts: list[bytes]) -> Rules:
    return tuple(IgnoreFile(each, b"") for each in texts)


def rules_of(patterns: Iterable[str]) -> Rules:
    """Patterns for names, as if they were an ignore file."""
    return (IgnoreFile(os.fsencode("\n".join(patterns)), b""),)


def _read(reader: FileReader, folder: int, *path: str) -> Rules:
    """Like git, this follows no link. Rules that cannot be read might guard secrets, so that is a fault."""
    try:
        with ExitStack() as stack:
            for name in path[:-1]:
                status = lstat(folder, name)
                if not (status and stat.S_ISDIR(status.st_mode)):
                    return ()
                folder = stack.enter_context(closing_fd(os.open(name, FOLDER_FLAGS, dir_fd=folder)))
            status = lstat(folder, path[-1])
            if not (status and stat.S_ISREG(status.st_mode)):
                return ()
            _, text = reader.with_limit(MAX_IGNORE_FILE_BYTES).read(folder, path[-1], status)
            return (IgnoreFile(text, b""),)
    except (OSError, LeftOut) as error:
        raise LeftOut(SkipReason.UNREADABLE_RULES) from error


@lru_cache(maxsize=256)
def _parse(text: bytes) -> tuple[Pattern, ...]:
    """The file's patterns, the one that takes precedence first."""
    lines = text.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").removesuffix(b"\r").split(b"\n")
    matches = map(_WITHOUT_TRAILING_SPACES.match, reversed(lines))
    trimmed = (match[0] for match in matches if match)
    return tuple(_pattern(line) for line in trimmed if line and not line.startswith(b"#"))


def _pattern(line: bytes) -> Pattern:
    glob = line.removeprefix(b"!").removesuffix(b"/")
    regex = re.compile(_path(glob.removeprefix(b"/")), re.DOTALL)
    return Pattern(regex, not line.startswith(b"!"), line.endswith(b"/"), b"/" in glob)


def _path(glob: bytes) -> bytes:
    """A regular expression for a path with a slash at its end."""
    names: list[list[bytes]] = [[]]
    for token in (match[0] for match in _TOKEN.finditer(glob)):
        if token == b"[":  # left open; each further one would be scanned to the end too
            return _NOTHING
        if token in (b"/", rb"\/"):
            names.append([])
        else:
            names[-1].append(token)
    if _is_any_depth(names[-1]):
        names.append([b"*"])
    return _with_gaps([None if _is_any_depth(name) else _name(name) for name in names], rb"(?:[^/]+/)*")


def _is_any_depth(name: list[bytes]) -> bool:
    return len(name) == 1 and name[0].startswith(b"**")


def _name(tokens: list[bytes]) -> bytes:
    pieces = [None if token.startswith(b"*") else _character(token) for token in tokens]
    return _with_gaps([*pieces, b"/"], rb"[^/]*")


def _with_gaps(pieces: list[bytes | None], gap: bytes) -> bytes:
    """Join pieces, where `None` is a gap. Between two gaps the earliest match is as good as any other."""
    runs = [b""]
    for piece in pieces:
        if piece is None:
            runs.append(b"")
        else:
            runs[-1] += piece
    middle = b"".join(b"(?>%s?%s)" % (gap, run) for run in runs[1:-1])
    return runs[0] + middle + gap + runs[-1] if len(runs) > 1 else runs[0]


def _character(token: bytes) -> bytes:
    if token == b"\\":  # left open
        return _NOTHING
    if token.startswith(b"["):
        return _one_of(token[1:-1])
    return rb"[^/]" if token == b"?" else re.escape(token[-1:])


def _one_of(members: bytes) -> bytes:
    is_negated = members.startswith((b"!", b"^"))
    ranges = b""
    for member in _MEMBER.finditer(members[is_negated:]):
        name, low, high = member.groups()
        if name is None:
            ranges += rb"\x%02x-\x%02x" % (low[-1], max(low[-1], (high or low)[-1]))
        elif name in _CLASSES:
            ranges += _CLASSES[name]
        else:
            return _NOTHING
    return b"(?!/)[%s%s]" % (b"^" * is_negated, ranges)
