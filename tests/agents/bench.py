"""One agent behind a server, in front of the scripted provider, with a HOME of its own."""

import os
import shutil
import time
from contextlib import suppress
from unittest import mock

import psutil

from tests.agents.setups import programs, setup_of
from tests.scripted import Reply
from tests.support.helpers import eventually
from tests.support.native import Session, is_alive

PROGRAMS = programs()
PATIENCE = 90


def environment_for(agent, home, url):
    """All that the agent gets: nothing of the developer's own."""
    home.mkdir(exist_ok=True)
    path = os.pathsep.join([*([str(PROGRAMS)] if PROGRAMS else []), os.defpath])
    return {"HOME": str(home), "PATH": path, "LANG": "C.UTF-8"} | setup_of(agent).configure(home, url)


def start_bench(request, agent, **settings):
    """The server's own environment is replaced, since agents inherit it."""
    provider, folder, tmp_path = map(request.getfixturevalue, ("provider", "folder", "tmp_path"))
    patch = mock.patch.dict(os.environ, environment_for(agent, tmp_path / "home", provider.url), clear=True)
    patch.start()
    request.addfinalizer(patch.stop)
    server = request.getfixturevalue("serve")(**settings)
    request.addfinalizer(server.stop)
    bench = Bench(agent, server, provider, folder)
    bench.open()
    return bench


class Bench:
    """Turn N says `question-N`, writes `N.txt` and is answered `answer-N`."""

    def __init__(self, agent, server, provider, folder):
        self.agent, self.setup = agent, setup_of(agent)
        self.server, self.provider, self.folder = server, provider, folder
        self.home = folder.parent / "home"
        self._pid_file = folder.parent / "tool.pid"
        self._cut_short = []

    def open(self, approval="auto", **settings):
        self.session = Session.create(
            self.server, self.folder, agent=self.agent, approval=approval, **settings
        )
        return self.session

    def shell(self, command, text=""):
        return Reply(text, [self.setup.shell(command)])

    def write(self, name, content):
        return Reply(calls=[self.setup.write(str(self.folder / name), content)])

    def turn(self, number, session=None):
        self.provider.script(self.shell(f"echo {number} > {number}.txt"), Reply(f"answer-{number}"))
        run = (session or self.session).say(f"question-{number}")
        assert (run["status"], run["output_text"]) == ("completed", f"answer-{number}"), run
        return run

    def long_turn(self, number):
        """Returns the run and its tool's process id, once that has run for 1.5 s. A younger one dies too easily."""
        self._pid_file.unlink(missing_ok=True)
        self.provider.script(
            self.shell(f"echo {number} > {number}.txt; sh -c 'echo $$ > {self._pid_file}; exec sleep 300'")
        )
        run = self.session.start(f"question-{number}")
        pid = eventually(lambda: self._pid_file.exists() and self._pid_file.read_text().strip(), PATIENCE)
        self._cut_short.append(self.provider.requests[-1])
        time.sleep(1.5)
        assert is_alive(int(pid))
        return run, int(pid)

    def probe(self, session=None):
        """Prompt once more. Returns the run, and the request that the model got for it."""
        self.provider.script(Reply("probed"))
        run = (session or self.session).say("probe")
        assert (run["status"], run["output_text"]) == ("completed", "probed"), run
        assert not self.provider.requests[-1].refused
        return run, self.provider.requests[-1]

    def remembered(self, session=None):
        """The turns that the model is shown with the next prompt, from the agent's own conversation."""
        run, request = self.probe(session)
        assert not {"handed_over", "conversation_lost", "agent_moved_on"} & set(warnings_of(run)), run
        return turns_in(request)

    def files(self):
        return sorted(int(path.stem) for path in self.folder.glob("*.txt"))

    def processes(self):
        """Whatever runs in the workspace: the agent, its tools and their supervisors."""
        found = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE and process.cwd() == str(self.folder):
                    found.append(process)
        return found

    def kill_agent(self, tool_pid):
        """`kill -9` for the agent and its launcher, and not for the shell that it started."""
        ours = {process.pid for process in self.processes()}
        *chain, _supervisor = [each for each in psutil.Process(tool_pid).parents() if each.pid in ours]
        for process in chain:
            with suppress(psutil.NoSuchProcess):
                if process.name() not in ("sh", "bash", "dash", "zsh"):
                    process.kill()

    def lose_conversations(self):
        self.server.stop()
        shutil.rmtree(self.home / self.setup.conversations)
        self.server.start()

    def assert_ledger_is_true(self):
        """OpenCode never reports the call of a step that was stopped. The ledger has that one as unknown."""
        total, requests = self.server.usage(), self.provider.requests
        unknown = self._cut_short if self.agent == "opencode" else []
        known = [each.billed for each in requests if not any(each is other for other in unknown)]
        prompt = total["input_tokens"] + total["cache_read_tokens"] + total["cache_write_tokens"]
        assert total["calls_without_usage"] == len(unknown)
        assert prompt == sum(each.prompt_tokens for each in known)
        assert total["output_tokens"] == sum(each.output_tokens for each in known)


def turns_in(request):
    return [n for n in range(10) if f"question-{n}" in request.text or f"answer-{n}" in request.text]


def warnings_of(run):
    return [warning["code"] for warning in run["warnings"]]
