"""The four agents, recorded while they run by their own commands. No server is running beforehand."""

import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from respool import Client
from respool.store.folder import address_in, keep_server_alive
from tests.agents.bench import PATIENCE, turns_in
from tests.agents.setups import names, real
from tests.recording.programs import Program
from tests.scripted import Reply
from tests.support.helpers import eventually
from tests.support.native import is_alive

pytestmark = [pytest.mark.parametrize("agent", [real(name) for name in names()]), pytest.mark.timeout(400)]


class User:
    """Someone with a fresh HOME. Turn N says `question-N`, writes `N.txt` and is answered `answer-N`."""

    def __init__(self, agent, provider, folder, tmp_path):
        self.agent, self.provider, self.folder, self.data = agent, provider, folder, tmp_path / "data"
        self.program = Program(agent, tmp_path / "home", folder, provider.url)
        self.pid_file = tmp_path / "tool.pid"
        self._steps = []
        # An agent may ask for a title at any moment.
        provider.respond = lambda request: (
            self._steps.pop(0) if request.body.get("tools") else Reply("A title")
        )

    def respool(self, *arguments):
        done = subprocess.run(
            [sys.executable, "-m", "respool", *arguments, f"--data={self.data}"],
            cwd=self.folder,
            env=self.program.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def get(self, path, **params):
        address = eventually(lambda: address_in(self.data), PATIENCE)
        with Client(address.url, address.secret) as client:
            return client.request("GET", f"/api/{path}", params=params)

    def script(self, number):
        shell = self.program.setup.shell(f"echo {number} > {number}.txt")
        self._steps += [Reply(calls=[shell]), Reply(f"answer-{number}")]
        return f"question-{number}"

    def script_long(self, number):
        command = f"echo {number} > {number}.txt; sleep 1; sh -c 'echo $$ > {self.pid_file}; exec sleep 300'"
        self._steps.append(Reply(calls=[self.program.setup.shell(command)]))
        return f"question-{number}"

    def tool_pid(self):
        return int(eventually(lambda: self.pid_file.exists() and self.pid_file.read_text().strip(), PATIENCE))

    @property
    def session(self):
        [session] = self.get("sessions")["data"]
        return session

    def runs(self):
        return self.get(f"sessions/{self.session['id']}/runs")["data"][::-1]

    def settled(self, count):
        """The statuses of its runs, once so many have finished."""
        eventually(lambda: sum(run["status"] != "running" for run in self.runs()) >= count, PATIENCE)
        return [run["status"] for run in self.runs()]

    def said(self):
        entries = self.get(f"sessions/{self.session['id']}/entries", limit=200)["data"]
        texts = [each.get("text") or "" for each in entries if each.get("role", "user") == "user"]
        return [text.strip('"') for text in texts if "question-" in text or "answer-" in text]

    def files(self):
        return sorted(int(path.stem) for path in self.folder.glob("*.txt"))

    def resuming(self, command):
        """The arguments of a resume command."""
        return shlex.split(command.partition(" && ")[2])[1:]

    def assert_exact_also_after_an_import(self, said, files, interrupted=None):
        """Codex and OpenCode write their call for a title nowhere, nor OpenCode that of an interrupted step."""
        known = self.provider.requests
        if self.agent in ("codex", "opencode"):
            known = [each for each in known if each.body.get("tools")]
        if self.agent == "opencode":
            known = [each for each in known if each is not interrupted]
        billed = [each.billed for each in known if each.billed]
        expected = sum(each.prompt_tokens for each in billed), sum(each.output_tokens for each in billed)

        def state():
            total = self.get("usage")["total"]
            prompt = total["input_tokens"] + total["cache_read_tokens"] + total["cache_write_tokens"]
            return self.said(), self.files(), (prompt, total["output_tokens"])

        with suppress(AssertionError):  # an agent writes its last rows as it exits
            eventually(lambda: state() == (said, files, expected))
        assert state() == (said, files, expected)
        self.respool("import", "--yes")
        assert state() == (said, files, expected)

    def close(self):
        if self.pid_file.exists() and is_alive(pid := self.tool_pid()):
            os.kill(pid, signal.SIGKILL)
        if address := address_in(self.data):
            os.kill(address.pid, signal.SIGTERM)
            eventually(lambda: not is_alive(address.pid))


@pytest.fixture
def user(agent, provider, folder, tmp_path):
    user = User(agent, provider, folder, tmp_path)
    with keep_server_alive(user.data):  # once a hook has started it, the test can ask it
        yield user
    user.close()


def test_in_its_own_terminal(user):
    user.respool("enable", "--agent", user.agent, "--yes")
    with user.program.terminal() as terminal:
        terminal.ask(user.script(1), "answer-1")
        user.settled(1)
        terminal.type(user.script_long(2))
        user.tool_pid()
        eventually(lambda: user.said()[-1] == "question-2")  # it is live
        interrupted = user.provider.requests[-1]
        terminal.interrupt()
        user.settled(2)
        (user.folder / "9.txt").write_text("by hand")
        terminal.ask(user.script(3), "answer-3")
        assert (user.settled(3), user.files()) == (["completed", "stopped", "completed"], [1, 2, 3, 9])

        user.respool("rewind", "--turns", "2", "--yes")
        assert (user.said(), user.files()) == (["question-1", "answer-1"], [1, 9])
        terminal.ask(user.script(4), "answer-4")
        told = user.provider.requests[-1].text
        assert all(words in told for words in ("removed 2.txt", "removed 3.txt", "- question-3"))
        assert (user.settled(4)[-1], user.files()) == ("completed", [1, 4, 9])
        terminal.undo()
        terminal.wait_for("1 file changed")
        terminal.quit()
    # That terminal never forgot the turns, so they are in its conversation again.
    said = ["question-1", "answer-1", "question-2", "question-3", "answer-3", "question-4", "answer-4"]
    user.assert_exact_also_after_an_import(said, [1, 9], interrupted)


def test_headless_and_then_in_the_rewound_copy(user):
    user.respool("enable", "--agent", user.agent, "--yes")
    user.program.run(user.script(1))
    with user.program.started(user.script_long(2), again=True) as process:
        user.tool_pid()
        os.killpg(process.pid, signal.SIGKILL)
    interrupted = user.provider.requests[-1]
    assert user.settled(2) == ["completed", "interrupted"]
    user.program.run(user.script(3), again=True)

    printed = user.respool("rewind", "--turns", "2", "--yes").stderr
    [line] = [each for each in printed.splitlines() if "in the agent itself: " in each]
    user.program.run(user.script(4), resuming=user.resuming(line))
    assert (turns_in(user.provider.requests[-1]), user.settled(4)[-1]) == ([1, 4], "completed")
    said = ["question-1", "answer-1", "question-4", "answer-4"]
    user.assert_exact_also_after_an_import(said, [1, 4], interrupted)


def test_one_conversation_wherever_it_goes_on(user):
    """The second turn is made in the agent without `enable`, and the fourth with it."""

    def in_the_agent(number):
        # Codex keeps the policy of asking that Respool drove it with, and nobody answers `codex exec`.
        unasked = ["-c", "approval_policy=never"] if user.agent == "codex" else []
        user.program.run(
            user.script(number), resuming=[*user.resuming(user.session["resume_command"]), *unasked]
        )

    user.respool("run", "--agent", user.agent, "--yes", user.script(1))
    in_the_agent(2)
    user.respool("enable", "--agent", user.agent, "--yes")
    user.respool("run", "--continue", "--yes", user.script(3))
    assert turns_in(user.provider.requests[-1]) == [1, 2, 3]
    in_the_agent(4)
    user.settled(4)

    told = [(run["recorded"], [each["code"] for each in run["warnings"]]) for run in user.runs()]
    assert told == [(False, []), (True, ["not_recorded"]), (False, []), (True, [])]
    why = json.loads(user.respool("why", "4.txt:1", "--json").stdout)
    assert [(each["prompt"].strip('"'), each["agent"]) for each in why["turns"]] == [
        ("question-4", user.agent)
    ]
    said = [f"{word}-{number}" for number in (1, 2, 3, 4) for word in ("question", "answer")]
    user.assert_exact_also_after_an_import(said, [1, 2, 3, 4])
