"""A new user: an empty home folder, a git project, and terminals to type in."""

import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from tests.support.helpers import eventually
from tests.support.server import clean_environment, download_environment
from tests.web.browsing import Tab, chromium

START_SECONDS = 600  # the first start downloads the model
COMMAND_SECONDS = 300


class User(ExitStack):
    """What the steps share. Leaving the block closes the browser and stops the server."""

    def __init__(self, folder, wheel):
        super().__init__()
        self.wheel = wheel
        self.folder, self.home, self.project = folder, folder / "home", folder / "home" / "project"
        self.project.mkdir(parents=True)
        self.environment = _new_environment(self.home)
        self.server = self._browser = None
        self.callback(self.stop_serving)

    def new_venv(self, name):
        """Makes a virtual environment, and returns the folder of its programs."""
        subprocess.run([sys.executable, "-m", "venv", self.folder / name], check=True)
        return self.folder / name / "bin"

    def put_on_path(self, programs):
        self.environment["PATH"] = f"{programs}{os.pathsep}{self.environment['PATH']}"

    def run(self, command, typing=""):
        """Runs a shell command in the project, with a terminal as its input. Returns its standard output."""
        keyboard, terminal = pty.openpty()
        try:
            os.write(keyboard, typing.encode())
            done = subprocess.run(
                ["sh", "-c", command],
                cwd=self.project,
                env=self.environment,
                stdin=terminal,
                capture_output=True,
                text=True,
                timeout=COMMAND_SECONDS,
            )
        finally:
            os.close(keyboard)
            os.close(terminal)
        assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
        return done.stdout

    def serve(self, command):
        """Starts a server in the project, in the place of the last one."""
        self.stop_serving()
        self.server = Server(command, self)
        self.server.await_banner()

    def stop_serving(self):
        if server := self.server:
            self.server = None
            server.stop()

    @contextmanager
    def new_tab(self):
        """A browser that has no cookies yet."""
        self._browser = self._browser or self.enter_context(chromium())
        with self._browser.new_context(reduced_motion="reduce") as context:
            tab = Tab(context)
            tab.url = self.server.url
            yield tab
        assert tab.faults == []


class Server:
    """A server, known only by what it prints."""

    def __init__(self, command, user):
        self._log = user.folder / "server.log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                ["sh", "-c", f"exec {command}"],
                cwd=user.project,
                env=user.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    @property
    def url(self):
        return self.printed(r"ready at (\S+)/v1")

    def printed(self, pattern):
        found = re.search(pattern, self.log)
        assert found, f"the server printed nothing like {pattern!r}"
        return found[1]

    def await_banner(self):
        eventually(lambda: "ready at" in self.log or self._process.poll() is not None, START_SECONDS)
        assert self._process.poll() is None, f"the server did not start:\n{self.log}"

    def stop(self):
        """Ctrl-C."""
        self._process.send_signal(signal.SIGINT)
        try:
            self._process.wait(30)
        finally:
            self._process.kill()
            print(self.log)  # pytest shows it if the test fails


def _new_environment(home):
    """No setting, key or program of the developer's: only what it takes to reach the package index and the hub."""
    hub = {name: value for name, value in download_environment().items() if not name.startswith("RESPOOL_")}
    index = {name: value for name, value in os.environ.items() if name.startswith("PIP_")}
    index["PIP_COMPILE"] = "false"  # Python compiles the few modules that are used, and pip would compile all
    # The developer's caches are shared, so that the model and the packages are not downloaded for every run.
    cache = user_cache_path()
    caches = {"XDG_CACHE_HOME": str(cache), "HF_HOME": os.environ.get("HF_HOME", str(cache / "huggingface"))}
    path = [each for each in os.get_exec_path() if Path(each) != Path(sys.prefix, "bin")]
    return hub | index | caches | clean_environment(home) | {"PATH": os.pathsep.join(path)}
