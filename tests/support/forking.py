"""The real command in a process of its own, forked from one that has its imports done. That saves a second a start."""

import multiprocessing
import os
import runpy
import sys

from respool.server.route_table import ROUTE_MODULES
from tests.support.server import ProcessServer

_FORKS = multiprocessing.get_context("forkserver")
_ON_FIRST_USE = ["genai_prices.data", "mcp", "respool.store.postgres.database"]
_ON_FIRST_USE += ["respool.config.variables", *(f"respool.server.{module}" for module in ROUTE_MODULES)]
_FORKS.set_forkserver_preload(
    [__name__, "pytest", "respool.cli.serve", "respool.server.serve", *_ON_FIRST_USE]
)


class ForkedServer(ProcessServer):
    """Not for a test of what happens on import."""

    def launch(self):
        self.process = Forked(self.command, self.environment, self.data.parent)


class Forked:
    """As much of `subprocess.Popen` as a server needs, for `python -m MODULE` or `python -c CODE`."""

    def __init__(self, command, environment, folder):
        ours, theirs = _FORKS.Pipe(duplex=False)
        with ours, theirs:
            self._process = _FORKS.Process(target=_run, args=(command, environment, folder, theirs))
            self._process.start()
            self.stderr = os.fdopen(os.dup(ours.fileno()))
        self.pid = self._process.pid
        self.kill, self.terminate = self._process.kill, self._process.terminate

    def send_signal(self, number):
        os.kill(self.pid, number)

    def wait(self, seconds=None):
        self._process.join(seconds)
        assert self._process.exitcode is not None, "the server did not end"
        return self._process.exitcode

    communicate = wait


def _run(command, environment, folder, stderr):
    _, flag, program, *arguments = command
    os.dup2(stderr.fileno(), 2)
    stderr.close()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["respool", *arguments]
    if flag == "-c":
        exec(program, {})
    else:
        runpy.run_module(program, run_name="__main__")
