"""The patterns of an ignore file, as git reads them. They match bytes, and never backtrack without bound."""

import re
from functools import lru_cache
from typing import NamedTuple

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


class Pattern(NamedTuple):
    regex: re.Pattern[bytes]
    ignores: bool
    is_for_folders: bool
    is_anchored: bool  # matched against the path below the ignore file, not just the name


@lru_cache(maxsize=256)
def parse(text: bytes) -> tuple[Pattern, ...]:
    """The file's patterns, the one that takes precedence first."""
    lines = text.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").removesuffix(b"\r").split(b"\n")
    trimmed = (match[0] for line in reversed(lines) if (match := _WITHOUT_TRAILING_SPACES.match(line)))
    return tuple(_pattern(line) for line in trimmed if line and not line.startswith(b"#"))


def _pattern(line: bytes) -> Pattern:
    glob = line.removeprefix(b"!").removesuffix(b"/")
    regex = re.compile(_path(glob.removeprefix(b"/")), re.DOTALL)
    return Pattern(regex, not line.startswith(b"!"), line.endswith(b"/"), b"/" in glob)


def _path(glob: bytes) -> bytes:
    """A regular expression for a path with a slash at its end."""
    names: list[list[bytes]] = [[]]
    for token in _TOKEN.findall(glob):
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
    if token in (b"[", b"\\"):  # left open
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
