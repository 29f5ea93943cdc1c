import os

import pytest

from tests.agents.conftest import pytest_runtest_setup  # noqa: F401  (skips where the agents are not installed)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home folder in which no agent is installed. Nothing of the developer's own agents can be reached."""
    for name in (
        "CLAUDE_CONFIG_DIR",
        "CODEX_HOME",
        "PI_CODING_AGENT_DIR",
        "XDG_CONFIG_HOME",
        "OPENCODE_PURE",
    ):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "home/bin").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", os.fspath(tmp_path / "home/bin"))
    return tmp_path / "home"
