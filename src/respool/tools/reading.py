"""Tells the shell lines that certainly only read. Whatever is not known to is taken to write. No I/O."""

import re
from collections.abc import Sequence

from respool.tools.commands import Command, parse

# No argument makes one of these write a file or run another program.
_PLAIN = frozenset(
    """basename cat cd cmp comm cut diff dirname du echo egrep false fgrep grep head id jq ls nl od pwd readlink
    realpath stat tail tr true uname wc which whoami""".split()  # noqa: SIM905
)
_GIT_READERS = frozenset(
    "blame cat-file describe diff grep log ls-files ls-tree merge-base rev-list rev-parse shortlog show status".split()  # noqa: SIM905
)
# With any other argument, these make or remove something.
_GIT_LISTERS = frozenset(("branch", "remote", "tag"))
_GIT_LISTING = frozenset(("-a", "-r", "-v", "-vv", "--all", "--list", "--show-current"))

# The options that write or run something. Short ones can be bundled, and long ones shortened.
_GIT_WRITING = re.compile(r"--(ou|op|ext|help)|-\w*O")
_WRITING = {
    "find": re.compile(r"-(exec|ok|delete|fprint|fls)"),
    "rg": re.compile(r"--(pre|hostname-bin)(=|$)"),
    "sort": re.compile(r"--(o|co)|-\w*o"),
    "tree": re.compile(r"-\w*[oR]"),
}
_PRINTS_LINES = re.compile(r"\d+(,(\d+|\$))?p")


def only_reads(line: str) -> bool:
    commands = parse(line)
    if commands is None:
        return False
    # Any folder of a project can be laid out as a bare repository, with a config that has git run a program.
    if {"cd", "git"} <= {command.words[0] for command in commands}:
        return False
    return all(map(_only_reads, commands))


def _only_reads(command: Command) -> bool:
    """A program goes by its bare name, since `./ls` may be anything."""
    if command.words[0] in _PLAIN:
        return True
    if None in command.words:  # a variable or a pattern may turn into an option
        return False
    match command.known_words:
        case ["git", *arguments]:
            return _git_only_reads(arguments)
        case ["sed", "-n", script, *files]:
            return bool(_PRINTS_LINES.fullmatch(script)) and not any(each.startswith("-") for each in files)
        case ["uniq", *options]:  # it would write to a second file
            return all(re.fullmatch(r"-[cdiu]+", each) for each in options)
        case [program, *arguments] if program in _WRITING:
            return not any(map(_WRITING[program].match, arguments))
    return False


def _git_only_reads(words: Sequence[str]) -> bool:
    match words:
        case ["--no-pager", verb, *arguments] | [verb, *arguments]:
            if verb in _GIT_LISTERS:
                return _GIT_LISTING.issuperset(arguments)
            return verb in _GIT_READERS and not any(map(_GIT_WRITING.match, arguments))
    return False
