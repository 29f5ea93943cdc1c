"""Runs the real agents by their own commands: headless, or in their terminal interface inside tmux.

program = Program("codex", home, folder, provider.url)  # then `respool enable`, with `program.environment`
program.run("a prompt")
with program.terminal() as terminal:
    terminal.ask("a prompt", "its answer")
    terminal.quit()
"""

import json
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import psutil

from tests.agents.bench import PATIENCE, environment_for
from tests.agents.setups import setup_of


@dataclass(frozen=True)
class Manner:
    """How one agent is operated."""

    headless: tuple[str, ...]  # the prompt follows
    headless_again: tuple[str, ...]  # the same, in the folder's last conversation
    again: tuple[str, ...]  # the terminal interface, in that conversation
    ready: str  # on the screen once it takes a prompt
    undo: str = "/respool-undo"
    quit: str = "/exit"
    escapes: int = 1  # how many interrupt a turn


_CODEX_EXEC = ("exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust")
MANNERS = {
    "claude": Manner(("-p",), ("--continue", "-p"), ("--continue",), "accept edits on"),
    "codex": Manner(
        _CODEX_EXEC,
        (*_CODEX_EXEC, "resume", "--last"),
        ("resume", "--last"),
        "scripted default",
        "respool-undo",
    ),
    "opencode": Manner(("run",), ("run", "--continue"), ("--continue",), "ctrl+p", escapes=2),
    "pi": Manner(("-p",), ("--continue", "-p"), ("--continue",), "scripted", quit="/quit"),
}
_CODEX_REVIEW = "Hooks need review"


class Program:
    """One agent with a HOME of its own, past its onboarding, in front of the scripted provider."""

    def __init__(self, agent, home, folder, url):
        self.agent, self.home, self.folder = agent, home, folder
        self.manner, self.setup = MANNERS[agent], setup_of(agent)
        self.environment = environment_for(agent, home, url)
        if agent == "claude":
            self._prepare_claude()
        if agent == "codex":
            with (home / ".codex/config.toml").open("a") as config:
                config.write(f'\n[projects.{json.dumps(str(folder))}]\ntrust_level = "trusted"\n')

    def _prepare_claude(self):
        bundled = Path(find_spec("claude_agent_sdk").origin).with_name("_bundled")
        self.environment["PATH"] = os.pathsep.join([str(bundled), self.environment["PATH"]])
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [self.environment["ANTHROPIC_API_KEY"]], "rejected": []},
            "projects": {str(self.folder): {"hasTrustDialogAccepted": True}},
        }
        (self.home / ".claude.json").write_text(json.dumps(state))
        file = self.home / ".claude/settings.json"
        settings = json.loads(file.read_text())
        settings["permissions"]["allow"] = ["Bash"]
        file.write_text(json.dumps(settings))

    def run(self, prompt, **how):
        """One headless turn. Returns the finished process."""
        with self.started(prompt, **how) as process:
            output = process.communicate(timeout=PATIENCE)
        assert process.returncode == 0, "".join(output)
        return subprocess.CompletedProcess(process.args, 0, *output)

    def started(self, prompt, *, again=False, resuming=()):
        """A headless turn, in a process group of its own. `resuming` are the arguments of a resume command."""
        words = self.manner.headless_again if again else (*self.manner.headless, *resuming)
        return subprocess.Popen(
            [self.agent, *words, prompt],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    @contextmanager
    def terminal(self, *arguments, again=False):
        """The terminal interface, ready for a prompt. Codex's hooks are trusted as a user would do it."""
        with tempfile.TemporaryDirectory(prefix="tmux-") as short:  # a socket's path has a low limit
            terminal = Terminal(self, Path(short, "socket"))
            try:
                terminal.open(*(self.manner.again if again else ()), *arguments)
                yield terminal
            finally:
                terminal.close()


class Terminal:
    """An agent in a tmux server of its own."""

    def __init__(self, program, socket):
        self._program, self._socket, self._manner = program, socket, program.manner

    def open(self, *arguments):
        size = ("-x", "160", "-y", "60")
        self._tmux(
            "new-session", "-d", *size, "-c", self._program.folder, "env", self._program.agent, *arguments
        )
        self.pid = int(self._tmux("display-message", "-p", "#{pane_pid}"))
        if _CODEX_REVIEW in self.wait_for(self._manner.ready, _CODEX_REVIEW):
            self.press("Down", "Enter")  # "Trust all and continue"
            self.wait_for(self._manner.ready)

    @property
    def screen(self):
        return self._tmux("capture-pane", "-p", "-J", "-S", "-200")

    def wait_for(self, *texts):
        """Returns the screen once it shows one of these."""
        deadline = time.monotonic() + PATIENCE
        while True:
            screen = self.screen
            if any(text in screen for text in texts):
                return screen
            assert time.monotonic() < deadline, f"none of {texts} is on the screen:\n{screen}"
            time.sleep(0.1)

    def press(self, *keys):
        for key in keys:
            time.sleep(0.3)  # keys that come at once are taken for a paste, or for one sequence
            self._tmux("send-keys", key)

    def type(self, line):
        self._tmux("send-keys", "-l", line)
        self.wait_for(line)
        self.press("Enter")

    def ask(self, prompt, answer):
        self.type(prompt)
        self.wait_for(answer)

    def interrupt(self):
        self.press(*["Escape"] * self._manner.escapes)

    def undo(self):
        self.type(self._manner.undo)
        if self._program.agent == "opencode":  # the first Enter only completes the name
            self.press("Enter")

    def quit(self):
        process = psutil.Process(self.pid)
        self.type(self._manner.quit)
        process.wait(PATIENCE)

    def close(self):
        """Like closing the window: the agent gets SIGHUP."""
        with suppress(subprocess.CalledProcessError):  # tmux ends with its last program
            self._tmux("kill-server")

    def _tmux(self, *words):
        command = ["tmux", "-u", "-f", os.devnull, "-S", self._socket, *words]
        done = subprocess.run(
            command, env=self._program.environment, capture_output=True, text=True, check=True
        )
        return done.stdout
