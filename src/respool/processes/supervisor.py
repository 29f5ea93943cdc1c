"""Runs one command, and ends all its descendants when the socket to the server closes.

This file runs as a script under `python -I -S`, so it imports only the standard library. On Linux it is a
subreaper: orphans become its children, so neither `setsid` nor a double fork gets away. Elsewhere it reaches
the command's process group and whatever is still linked to it by parentage.

It reads `(argv, environment, limits, files)` from the socket, and writes the lines `started PID` or `failed ERRNO`,
then `exited CODE`. `files` is the limit on open files that the server had before it raised its own. A sandbox has
`limits` on the memory and the threads of all its processes together: beyond one, it is ended, and the last line is
`memory 0` or `processes 0`.

It exits when no descendant is left. If it had to end them, it writes the time into the file that it
was given: after a crash, that is how long the run can have been at work.
"""

import marshal
import os
import resource
import select
import signal
import sys
import time
from collections import namedtuple
from collections.abc import Callable, Iterable
from contextlib import suppress

GRACE_SECONDS = 1.0  # between SIGTERM and SIGKILL
DEADLINE_SECONDS = 4.0  # what lives by then is another user's, or stuck in the kernel

IS_LINUX = sys.platform == "linux"
_LOOK_SECONDS = 0.25
_PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 36, 38
_LANDLOCK_CREATE_RULESET, _LANDLOCK_RESTRICT_SELF = 444, 446
_LANDLOCK_SCOPE_ABSTRACT_SOCKETS = 1

Row = namedtuple("Row", "pid parent group is_zombie threads", defaults=[1])


def descendants(root: int, group: int | None = None) -> list[Row]:
    """The processes below `root`, the members of `group`, and the processes below those."""
    table = _table_from_proc() if IS_LINUX else _table_from_ps()
    found = [row for row in table if row.parent == root or row.group == group]
    children: dict[int, list[Row]] = {}
    for row in set(table) - set(found):
        children.setdefault(row.parent, []).append(row)
    for row in found:
        found += children.pop(row.pid, ())
    return found


def end_all(find: Callable[[], list[Row]], grace: float = GRACE_SECONDS) -> None:
    """Ask what `find` returns to end, then kill it, until it returns nothing or the deadline passes.

    Killing whole groups also catches a process that forks and exits faster than it can be listed.
    """
    began = time.monotonic()
    asked: set[int] = set()
    while (rows := find()) and (waited := time.monotonic() - began) < DEADLINE_SECONDS:
        pids = {row.pid for row in rows}
        if waited < grace:
            _send(pids - asked, signal.SIGTERM)
            _send(pids - asked, signal.SIGCONT)
            asked |= pids
        else:
            groups = {row.group for row in rows} - {os.getpgrp()}
            _send([*pids, *(-group for group in groups)], signal.SIGKILL)
        time.sleep(0.02)


def _send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _table_from_proc() -> list[Row]:
    rows = []
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 - pathlib is slow to import
        with suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb", 0) as file:  # noqa: PTH123
            # The program's name comes first, in brackets, and may hold anything.
            state, parent, group, *rest = file.read().rpartition(b")")[2].split()
            if int(group) > 0:  # A process that is being removed has none.
                rows.append(Row(int(name), int(parent), int(group), state == b"Z", int(rest[14])))
    return rows


def _table_from_ps() -> list[Row]:
    import subprocess

    argv = ["/bin/ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "stat="]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as ps:
        lines = [line.split() for line in ps.communicate()[0].splitlines()]
    rows = [Row(int(pid), int(parent), int(group), state[0] == "Z") for pid, parent, group, state in lines]
    return [row for row in rows if row.pid != ps.pid]


class _Supervisor:
    def __init__(self, server: int, end_file: str) -> None:
        self._server = server
        self._end_file = end_file
        self._command = 0
        self._limits: tuple[int, int] | None = None

    def run(self) -> None:
        signals = _pipe_of_signals()
        if self._start():
            try:
                self._watch(signals)
            finally:
                if self._remaining():
                    end_all(self._remaining)
                    self._note_end()

    def _start(self) -> bool:
        os.set_inheritable(self._server, False)
        with open(self._server, "rb", closefd=False) as file:
            argv, environment, self._limits, files = marshal.load(file)
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        defaults = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
        try:
            _adopt_orphans()
            if self._limits:
                _shut_out_abstract_sockets()
            self._command = os.posix_spawnp(argv[0], argv, environment, setpgroup=0, setsigdef=defaults)
        except OSError as error:
            self._report(f"failed {error.errno}")
            return False
        # Our copies of the command's pipes would keep their other ends from seeing them close.
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nothing, stream)
        self._report(f"started {self._command}")
        return True

    def _watch(self, signals: int) -> None:
        """Return when nothing is left, the server has closed its end, or someone has told us to end."""
        poll = select.poll()
        poll.register(self._server, select.POLLIN)
        poll.register(signals, select.POLLIN)
        next_look = time.monotonic() + _LOOK_SECONDS
        while self._reap() or self._group_lives():
            if self._limits and time.monotonic() >= next_look:
                next_look = time.monotonic() + _LOOK_SECONDS
                if exceeded := _exceeded(descendants(os.getpid()), *self._limits):
                    self._report(f"{exceeded} 0")
                    end_all(self._remaining, grace=0)
                    return
            for source, _ in poll.poll(None if IS_LINUX and not self._limits else _LOOK_SECONDS * 1000):
                if source == self._server or set(os.read(signals, 4096)) != {signal.SIGCHLD}:
                    return

    def _reap(self) -> bool:
        """Collect the children that have ended, and say whether any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._command:
                    self._report(f"exited {os.waitstatus_to_exitcode(ended[1])}")
        except ChildProcessError:
            return False
        return True

    def _group_lives(self) -> bool:
        """Whether the command's group has members beyond our children, as it can only without a subreaper."""
        if IS_LINUX:
            return False
        try:
            os.killpg(self._command, 0)
        except (ProcessLookupError, PermissionError):
            return False
        return True

    def _remaining(self) -> list[Row]:
        while self._reap() or self._group_lives():
            if rows := descendants(os.getpid(), None if IS_LINUX else self._command):
                return rows
            time.sleep(0.005)
        return []

    def _note_end(self) -> None:
        with suppress(OSError), open(self._end_file, "w") as file:  # noqa: PTH123
            file.write(str(time.time_ns() // 10**6))

    def _report(self, line: str) -> None:
        with suppress(ConnectionError):
            os.write(self._server, f"{line}\n".encode())


def _adopt_orphans() -> None:
    if IS_LINUX:
        import ctypes

        arguments = map(ctypes.c_ulong, (1, 0, 0, 0))
        if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, *arguments):
            raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def _shut_out_abstract_sockets() -> None:
    """Such a socket, like a desktop's, has no file that a sandbox could hide. Before Linux 6.12 this does nothing."""
    if IS_LINUX:
        import ctypes

        libc, wide = ctypes.CDLL(None), ctypes.c_long
        wanted = (ctypes.c_uint64 * 3)(0, 0, _LANDLOCK_SCOPE_ABSTRACT_SOCKETS)
        rules = libc.syscall(wide(_LANDLOCK_CREATE_RULESET), wanted, wide(ctypes.sizeof(wanted)), wide(0))
        if rules >= 0:
            libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(wide, (1, 0, 0, 0)))
            libc.syscall(wide(_LANDLOCK_RESTRICT_SELF), wide(rules), wide(0))


def _exceeded(rows: list[Row], max_bytes: int, max_threads: int) -> str | None:
    """The kernel limits each process by itself, and counts none of root's. Memory that files back is not counted."""
    if sum(row.threads for row in rows) > max_threads:
        return "processes"
    pages = 0
    for row in rows:
        with suppress(OSError, ValueError), open(f"/proc/{row.pid}/statm", "rb", 0) as file:  # noqa: PTH123
            _, resident, shared = map(int, file.read().split()[:3])
            pages += resident - shared
    return "memory" if pages * os.sysconf("SC_PAGE_SIZE") > max_bytes else None


def _pipe_of_signals() -> int:
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    return reader


if __name__ == "__main__":
    _Supervisor(int(sys.argv[1]), sys.argv[2]).run()
