"""The command line of the hook program, as `enable` writes it and as the program and `doctor` read it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

MODULE = "respool.recording.hook"
UNDO = "respool-undo"

# Neither PYTHON* variables nor the project's modules count. -I would also hide a `pip install --user`.
ISOLATED = "-EP"

# What an agent tells its hooks about one session. A server that outlives the session must not pass it on.
_OF_ONE_SESSION = (
    *("CLAUDECODE", "CLAUDE_PID", "CLAUDE_PROJECT_DIR", "CLAUDE_ENV_FILE", "CLAUDE_CODE_ENTRYPOINT"),
    *("CLAUDE_CODE_SESSION_", "CLAUDE_CODE_CHILD_", "CLAUDE_CODE_MESSAGING_", "CODEX_THREAD_ID"),
    *("OPENCODE_PID", "PI_SESSION_"),
)


class HookCommand(NamedTuple):
    """Which Python runs one agent's hooks, and where they record. Paths are absolute."""

    python: str
    agent: str
    data: Path
    config: Path | None

    @classmethod
    def parse(cls, words: Sequence[str]) -> "HookCommand | None":
        """None if it is somebody else's command."""
        if len(words) < 6 or words[3] != MODULE:
            return None
        data, config = flag(words, "data"), flag(words, "config")
        return cls(words[0], words[4], Path(data), Path(config) if config else None) if data else None

    @property
    def flags(self) -> list[str]:
        return [f"--data={self.data}", *([f"--config={self.config}"] if self.config else [])]

    @property
    def words(self) -> list[str]:
        return [self.python, ISOLATED, "-m", MODULE, self.agent, *self.flags]


def flag(words: Sequence[str], name: str) -> str | None:
    return next((word.partition("=")[2] for word in words if word.startswith(f"--{name}=")), None)


def own_environment() -> dict[str, str]:
    """The variables for a Respool that a hook starts: the terminal's, less those that would lead it astray."""
    unwanted = ("PYTHON", "RESPOOL_URL", *_OF_ONE_SESSION)
    return {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
