"""Decides whether a call runs, waits for approval or is refused. No I/O."""

import glob
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from respool.config.tools import Decision, Rule
from respool.tools.base import Effect
from respool.tools.commands import Command, loose_words, parse, program_of

# These run a command that is given in their arguments or their input, or change how the shell reads one.
_WRAPPERS = frozenset(
    """. ash bash builtin busybox caffeinate chroot chrt command csh dash doas env exec fish flock history ionice
    ksh ltrace nice nohup nsenter parallel runuser script set setsid sh shopt source ssh stdbuf strace su sudo
    taskset tcsh time timeout unshare watch xargs zsh""".split()  # noqa: SIM905
)

# No argument makes one of these run another program or overwrite a file. `git log` is absent for its `--output`.
_ROUTINE = [
    tuple(command.split())
    for command in """cat, cut, diff, du, echo, grep, head, ls, mkdir, pwd, sleep, stat, tail, touch, tr, true, wc,
    which, git add, git commit, git status""".split(",")  # noqa: SIM905
]


_BY_STRICTNESS: list[Decision] = ["allow", "ask", "deny"]


@dataclass(frozen=True, slots=True)
class Action:
    """A call that an agent wants to make. `command` is the shell line, for a tool that runs one.

    If it does the work of another tool, which `acts_as` names, the rules that hold that one back fit it too.
    """

    tool: str
    effect: Effect
    command: str | None = None
    acts_as: str | None = None


def decide(
    action: Action, rules: Sequence[Rule], granted: Sequence[Rule], approval: Literal["ask", "auto"]
) -> Decision:
    """Allow, ask or deny. The strictest rule and part of a command decide, and a grant lifts only an `ask`."""
    rules = [rule for rule in rules if _is_about(rule, action)]
    grants = [rule for rule in granted if fnmatchcase(action.tool, rule.tool) and rule.action == "allow"]
    default: Decision = "allow" if approval == "auto" or action.effect == "read" else "ask"
    if action.command is None:
        return _for_command(Command(), rules, grants, default)
    grants = [grant for grant in grants if grant.prefix]  # A shell is never granted whole.
    commands = parse(action.command)
    if commands is None:
        return _strictest(
            _for_command(Command(), rules, grants, default), *_for_hidden(action.command, rules)
        )
    return _strictest(*(_for_command(command, rules, grants, default) for command in commands or [Command()]))


def denied_commands(rules: Sequence[Rule]) -> tuple[tuple[str, ...], ...]:
    """The first words of each command that is denied. No words stand for all commands."""
    denying = [rule for rule in rules if rule.action == "deny" and fnmatchcase("shell", rule.tool)]
    return tuple(rule.prefix or () for rule in denying)


def rules_granting(action: Action) -> list[Rule]:
    """What "allow always" adds to a session. It leaves out what it cannot describe, which then asks again."""
    tool = glob.escape(action.tool)
    if action.command is None:
        return [Rule(tool=tool, action="allow")]
    grants = []
    for command in parse(action.command) or ():
        if prefix := _routine_prefix(command):
            grants.append(Rule(tool=tool, prefix=prefix, action="allow"))
        elif command.is_spelled_out:
            grants.append(Rule(tool=tool, prefix=command.known_words, exact=True, action="allow"))
    return list(dict.fromkeys(grants))


def describe_grants(action: Action) -> list[str]:
    """`rules_granting`, in words that complete "Always allow"."""
    return [describe_grant(rule) for rule in rules_granting(action)]


def describe_grant(rule: Rule) -> str:
    if rule.prefix is None:
        unescaped = re.sub(r"\[([*?[])\]", r"\1", rule.tool)
        return f"every call of {unescaped}"
    words = shlex.join(rule.prefix)
    return f"exactly {words}" if rule.exact else f"{words} with any arguments"


def _is_about(rule: Rule, action: Action) -> bool:
    if action.acts_as and rule.action != "allow" and fnmatchcase(action.acts_as, rule.tool):
        return True
    return fnmatchcase(action.tool, rule.tool)


def _for_command(command: Command, rules: list[Rule], grants: list[Rule], default: Decision) -> Decision:
    grants = [grant for grant in grants if _fits(grant, command)]
    rules = [rule for rule in rules if not any(_lifts(grant, rule) for grant in grants)]
    fitting = [rule for rule in rules if _fits(rule, command)] + grants
    decisions = [rule.action for rule in fitting] or [default]
    if any(_might_fit(rule, command) for rule in _guards(rules)):
        decisions.append("ask")
    if _is_wrapper(command):
        is_vouched_for = command.is_spelled_out and any(rule.prefix for rule in fitting)
        decisions += _for_hidden(" ".join(command.known_words), rules, is_vouched_for)
    return _strictest(*decisions)


def _for_hidden(line: str, rules: list[Rule], is_vouched_for: bool = False) -> list[Decision]:
    """Decide on a line that may run anything. A guard applies if its words are in sight, and else makes us ask."""
    guards = _guards(rules)
    words = f" {' '.join(map(program_of, loose_words(line)))} " if guards else ""
    unseen: Decision = "allow" if is_vouched_for else "ask"
    return [
        rule.action if f" {' '.join(map(program_of, rule.prefix or ()))} " in words else unseen
        for rule in guards
    ]


def _guards(rules: list[Rule]) -> list[Rule]:
    """The rules that hold back certain commands."""
    return [rule for rule in rules if rule.prefix and rule.action != "allow"]


def _fits(rule: Rule, command: Command) -> bool:
    if rule.prefix is None:
        return True
    words = command.words if rule.exact else command.words[: len(rule.prefix)]
    if rule.action == "allow":  # Allowing `ls` does not allow `./ls`.
        return words == rule.prefix and (command.is_spelled_out or not rule.exact)
    return command.program == program_of(rule.prefix[0]) and words[1:] == rule.prefix[1:]


def _might_fit(rule: Rule, command: Command) -> bool:
    """Whether a rule could apply in disguise. For `git push`: `git -C src push`, or `git $VERB`."""
    if rule.prefix is None or command.program != program_of(rule.prefix[0]):
        return False
    return None in command.words or (not rule.exact and set(rule.prefix[1:]) <= set(command.words[1:]))


def _lifts(grant: Rule, rule: Rule) -> bool:
    """Whether a grant overrides a rule. One of `git commit` does not lift an `ask` for `git commit --amend`."""
    return rule.action == "ask" and (grant.exact or len(grant.prefix or ()) >= len(rule.prefix or ()))


def _strictest(*decisions: Decision) -> Decision:
    return max(decisions, key=_BY_STRICTNESS.index)


def _is_wrapper(command: Command) -> bool:
    return command.program in _WRAPPERS


def _routine_prefix(command: Command) -> tuple[str, ...] | None:
    """The words that someone who always allows `command` can be taken to mean, if they are not all of it."""
    return next((prefix for prefix in _ROUTINE if command.words[: len(prefix)] == prefix), None)
