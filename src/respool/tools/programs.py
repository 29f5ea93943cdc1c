"""What the approval rules know about particular programs."""

from respool.tools.commands import Command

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


def is_wrapper(command: Command) -> bool:
    return command.program in _WRAPPERS


def routine_prefix(command: Command) -> tuple[str, ...] | None:
    """The words that someone who always allows `command` can be taken to mean, if they are not all of it."""
    return next((prefix for prefix in _ROUTINE if command.words[: len(prefix)] == prefix), None)
