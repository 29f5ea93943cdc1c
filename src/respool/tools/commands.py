"""Reads the plain part of bash: simple commands, joined by `;`, `&&`, `||`, `|`, `&` and line ends.

It never guesses. Whatever else bash has, and whatever could run or write something that is not among the
words returned, makes the whole line unreadable.
"""

import re
from dataclasses import dataclass

MAX_LENGTH = 20_000

_VARIABLE = r"\$(?:[A-Za-z_]\w*+|[0-9?#@*!-]|\{[A-Za-z_]\w*\})"
_PIECE = re.compile(
    rf"""
      '(?P<single>[^']*)'
    | "(?P<double>(?:[^"\\$`]|\\.|{_VARIABLE}|\$(?=[ "]))*+)"
    | \\(?P<escaped>[^\n])
    | (?P<variable>{_VARIABLE})
    | (?P<bare>[^ \t\n'"\\$`;&|<>()]+)
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_WORD_ENDS = r"(?=[ \t\n;&|]|\Z)"
_IGNORED = re.compile(
    rf"""
      [ \t]+ | \\\n | \#[^\n]*
    | [012]?>&[12]{_WORD_ENDS}
    | (?:[12]?>>?|<)[ \t]*/dev/null{_WORD_ENDS}
    | &>[ \t]*/dev/null(?=[ \t]*(?:[\n;&|]|\Z))  # To plain sh, a word after it would be a new command.
    """,
    re.VERBOSE | re.ASCII,
)
# Under /dev, bash opens network connections.
_INPUT = re.compile(rf"<[ \t]*(?!/dev/)[\w./-]+{_WORD_ENDS}", re.ASCII)
_SEPARATOR = re.compile(r"&&|\|\||\|&?|&(?!>)|;|\n")
_EXPANDS = re.compile(r"[*?\[{~]")
# An external agent may use zsh, which evaluates the rest of `$a[…]` and `$a:F:…`, even if that is quoted.
_ZSH_EVALUATES = re.compile(r"\$[\w#@*?!-]*+(\[|:[A-Za-z&])")
_ASSIGNMENT = re.compile(r"\w+\+?=")

# Keywords, and the builtins that set variables, evaluate text or change what a name means.
_UNREADABLE = frozenset(
    """! [[ ]] } case coproc do done elif else esac fi for function if in select then time until while
    alias bind compgen complete declare enable eval export fc getopts hash let local mapfile read readarray
    readonly trap typeset unset""".split()  # noqa: SIM905
)
# Options that do the same.
_UNREADABLE_OPTIONS = {
    "find": re.compile(r"-exec|-ok|-delete|-fprint|-fls"),
    "printf": re.compile(r"-v"),
    "test": re.compile(r"-[vR]"),
    "wait": re.compile(r"-\w*p"),
    "jobs": re.compile(r"-\w*x"),
}


@dataclass(frozen=True, slots=True)
class Command:
    """One simple command. It `is_fed` if it reads a pipe or a file, which to an interpreter is a program.

    A word of None stands for any number that only the shell can know, such as `$HOME` or `*.py`.
    """

    words: tuple[str | None, ...] = ()
    is_fed: bool = False

    @property
    def known_words(self) -> tuple[str, ...]:
        return tuple(word for word in self.words if word is not None)

    @property
    def is_spelled_out(self) -> bool:
        """Whether its words are all that it is told."""
        return not self.is_fed and None not in self.words

    @property
    def program(self) -> str:
        return program_of(self.words[0] or "") if self.words else ""


def parse(line: str) -> list[Command] | None:
    """The commands in `line`, or None if it is unreadable."""
    if len(line) > MAX_LENGTH or line.endswith("\\"):
        return None
    commands: list[Command] = []
    words: list[str | None] = []
    at, is_fed = 0, False
    line += "\n"
    while at < len(line):
        if match := _IGNORED.match(line, at):
            at = match.end()
        elif match := _INPUT.match(line, at):
            at, is_fed = match.end(), True
        elif match := _SEPARATOR.match(line, at):
            if words:
                commands.append(Command(tuple(words), is_fed))
                words, is_fed = [], False
            at = match.end()
            is_fed = is_fed or match[0] in ("|", "|&")
        elif pieces := _word_at(line, at):
            words.append(_value(pieces))
            at = pieces[-1].end()
        else:
            return None
    return commands if all(map(_is_readable, commands)) else None


def loose_words(line: str) -> list[str]:
    """Everything in the first `MAX_LENGTH` characters that could be a word, however it is quoted or nested."""
    return re.findall(r"[^\s;&|<>(){}`$,]+", re.sub(r"""\\\n|['"\\]""", "", line[:MAX_LENGTH]))


def program_of(word: str) -> str:
    """The program that a word names: `/bin/rm` is `rm`, and so is `RM` on a file system that ignores case."""
    return word.rpartition("/")[2].lower()


def _word_at(line: str, at: int) -> list[re.Match[str]]:
    pieces = []
    while piece := _PIECE.match(line, at):
        pieces.append(piece)
        at = piece.end()
    expanded = "".join(piece[0] for piece in pieces if piece["single"] is None)
    if _ZSH_EVALUATES.search(expanded.replace("\\\n", "")):
        return []
    # A word that touches a redirection may be part of it, and one that touches a line break goes on after it.
    return pieces if line[at : at + 1] in " \t\n;&|" else []


def _value(pieces: list[re.Match[str]]) -> str | None:
    text = ""
    for piece in pieces:
        if piece["variable"] or _EXPANDS.search(piece["bare"] or ""):
            return None
        if double := piece["double"]:
            if re.search(r'\$[^ "]', re.sub(r"(?s)\\.", "_", double)):
                return None
            text += re.sub(r'\\\n|\\([$`"\\])', r"\1", double)
        else:
            text += piece["single"] or piece["escaped"] or piece["bare"] or ""
    return text


def _is_readable(command: Command) -> bool:
    name, *arguments = command.words
    if name is None or name in _UNREADABLE or _ASSIGNMENT.match(name):
        return False
    option = _UNREADABLE_OPTIONS.get(command.program)
    return not (option and any(word is None or option.match(word) for word in arguments))
