"""`respool bridge` in a process that can be killed, forked from one that has its imports done."""

import importlib
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path


class ForkedBridge:
    """The real command. Only its platform's pauses are changed, to last `time_scale` times as long."""

    def __init__(self, name, time_scale, flags, environment, log):
        command = [sys.executable, "-m", __name__, name, str(time_scale), *flags]
        self._pid = None
        self._parent = subprocess.Popen(
            command,
            env=environment,
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self._pid:
            self.kill()
        self._parent.communicate()

    def start(self):
        self._pid = int(self._next_step())

    def kill(self):
        """Returns whether it was still running."""
        os.kill(self._pid, signal.SIGKILL)
        self._pid = None
        return int(self._next_step()) == -signal.SIGKILL

    def _next_step(self):
        print(file=self._parent.stdin, flush=True)
        return self._parent.stdout.readline()


def main(name, time_scale, *flags):
    """Lines of input take turns: one starts the command, and the next collects its exit status."""
    importlib.import_module("respool.cli.bridge")
    platform = getattr(importlib.import_module(f"respool.bridges.chat.platforms.{name}"), name.capitalize())
    pause = platform.pause
    platform.pause = lambda self, chat: pause(self, chat) * float(time_scale)
    while sys.stdin.readline():
        pid = os.fork()
        if pid == 0:
            os.dup2(2, 1)
            sys.argv = ["respool", "bridge", name, *flags]
            runpy.run_module("respool", run_name="__main__")
            return
        print(pid, flush=True)
        if not sys.stdin.readline():
            os.kill(pid, signal.SIGKILL)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
