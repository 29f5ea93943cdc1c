import subprocess

import pytest

from tests.support.native import Session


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
