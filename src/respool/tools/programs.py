"""What the approval rules know about particular programs."""

from respool.tools.commands import Command, program

# These run a command that is given in their arguments or their input, or change how the shell reads one.
_WRAPPERS = frozenset(
    """. ash bash builtin busybox caffeinate chroot chrt command csh dash doas env exec fish flock history ionice
    ksh ltrace nice nohup nsenter parallel runuser script set setsid sh shopt source ssh stdbuf strace su sudo
    taskset tcsh time timeout unshare watch xargs zsh""".split()  # noqa: SIM905
)

# Commands that do the same kind of thing whatever their arguments are.
_ROUTINE = [
    tuple(command.split())
    for command in """cat, cd, cut, diff, du, echo, grep, head, ls, mkdir, pwd, sleep, stat, tail, touch, tr, true,
    wc, which, git add, git blame, git commit, git diff, git log, git show, git status, cargo build, cargo check,
    cargo test, mypy, npm test, pytest, ruff check, ruff format""".split(",")  # noqa: SIM905
]


def is_wrapper(command: Command) -> bool:
    return bool(command) and program(command[0] or "") in _WRAPPERS


def routine_prefix(command: Command) -> tuple[str, ...] | None:
    """The words that someone who always allows `command` can be taken to mean, if they are not all of it."""
    return next((prefix for prefix in _ROUTINE if command[: len(prefix)] == prefix), None)
