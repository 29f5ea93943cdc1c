"""What the contract needs to know of an agent. Each has a `SETUP` in `tests/agents/NAME/setup.py`."""

import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.scripted import Call

HERE = Path(__file__).parent
IS_RECORDING = "RESPOOL_TEST_RECORD" in os.environ


@dataclass(frozen=True)
class Setup:
    # Given a fresh HOME and the scripted provider's URL, writes the agent's own config and returns its variables.
    # The config is as permissive as it can be without an allow-list,
    # and lets it compact even a very short conversation.
    configure: Callable[[Path, str], dict[str, str]]
    # What the model answers to make the agent run a command, and to make it write a file by absolute path.
    shell: Callable[[str], Call]
    write: Callable[[str, str], Call]
    # The folder under HOME that holds the agent's conversations.
    conversations: str = ""
    # What the model answers to put a question with choices to the user, and to have a child agent do a task.
    question: Callable[[str, list[str]], Call] | None = None
    child: Callable[[str], list[Call]] | None = None


BUILTIN = Setup(
    configure=lambda home, url: {},
    shell=lambda command: Call("shell", {"command": command}),
    write=lambda path, content: Call("write", {"path": path, "content": content}),
)


def names():
    return sorted(path.parent.name for path in HERE.glob("*/setup.py"))


def real(name):
    return pytest.param(name, marks=[pytest.mark.real_agents, pytest.mark.timeout(300)])


def form(text, choices, **fields):
    options = [{"label": choice, "description": f"Take {choice}."} for choice in choices]
    return {"questions": [{"question": text, "header": "Choice", "options": options, **fields}]}


def setup_of(name):
    if name in names():
        return importlib.import_module(f"tests.agents.{name}.setup").SETUP
    return BUILTIN if name == "builtin" else importlib.import_module("tests.agents.acp.presets").SETUPS[name]


def programs():
    """The folder with the commands that `scripts/install-agents` installed. None if it was not named."""
    folder = os.environ.get("RESPOOL_TEST_AGENTS")
    return Path(folder).absolute() / "bin" if folder else None
