"""What the contract needs to know of an agent. Each has a `SETUP` in `tests/agents/NAME/setup.py`."""

import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.scripted import Call

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Setup:
    # Given a fresh HOME and the scripted provider's URL, writes the agent's own config and returns its variables.
    # The config is as permissive as the agent allows, and lets it compact even a very short conversation.
    configure: Callable[[Path, str], dict[str, str]]
    # What the model answers to make the agent run a command, and to make it write a file by absolute path.
    shell: Callable[[str], Call]
    write: Callable[[str, str], Call]
    # The folder under HOME that holds the agent's conversations.
    conversations: str = ""
    # Whether it speaks JSON lines on its pipes, so that `tape.py` can record and replay it.
    is_taped: bool = False


BUILTIN = Setup(
    configure=lambda home, url: {},
    shell=lambda command: Call("shell", {"command": command}),
    write=lambda path, content: Call("write", {"path": path, "content": content}),
)


def names():
    return sorted(path.parent.name for path in HERE.glob("*/setup.py"))


def setup_of(name):
    return BUILTIN if name == "builtin" else importlib.import_module(f"tests.agents.{name}.setup").SETUP


def programs():
    """The folder with the commands that `scripts/install-agents` installed. None if it was not named."""
    folder = os.environ.get("RESPOOL_TEST_AGENTS")
    return Path(folder).absolute() / "bin" if folder else None
