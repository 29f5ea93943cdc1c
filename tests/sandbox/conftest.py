import subprocess

import pytest

from tests.scripted import Reply
from tests.support.native import Session, shell


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / "home"
    (home / ".ssh").mkdir(parents=True)
    (home / ".ssh/id").write_text("SECRET")
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    monkeypatch.setenv("HOME", str(home))
    return home


@pytest.fixture
def project(folder, home):
    """A git repository with one commit."""
    (folder / "README").write_text("hello\n")
    subprocess.run("git init -q && git add . && git commit -qm Start", shell=True, cwd=folder, check=True)
    return folder


@pytest.fixture
def session(server, project):
    return Session.create(server, project, approval="auto", sandbox="workspace")


@pytest.fixture
def run(provider):
    def run(session, *commands):
        """Each command's outcome, with all that the model was told of it."""
        provider.script(shell(*commands), Reply("done"))
        run.last = session.say("go")
        results = session.entries("tool_result")[-len(commands) :]
        return [
            (each["outcome"], session.server.get(f"/api/entries/{each['id']}")["text"]) for each in results
        ]

    return run
