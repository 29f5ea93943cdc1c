"""A person's own shell command, as a run that calls no model.

Its entries are those of any shell call: the input `!command`, a call and its result. So every wire, view and
export can show it, and the model reads it on its next turn.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import orjson

from respool.agents.builtin.tool_runner import ToolRunner
from respool.config import Settings
from respool.errors import Forbidden, InvalidRequest
from respool.history.entries import AssistantMessage, Message, UserMessage, text_of
from respool.history.ids import new_uid
from respool.history.keys import Caller
from respool.history.parts import Text, ToolCall
from respool.history.runs import Ending, Status
from respool.history.sessions import Session
from respool.processes.registry import Processes
from respool.processes.sandbox.policy import Sandbox
from respool.sessions.core import access
from respool.sessions.runs.agent_position import AgentPosition
from respool.sessions.runs.native_turn import NativeTurn
from respool.store.db.transaction import Transaction
from respool.store.tables import sessions
from respool.text import is_blank
from respool.tools.commands import MAX_LENGTH
from respool.tools.policy import Action, decide
from respool.tools.scope import ToolContext
from respool.tools.shell import Shell
from respool.tools.toolbox import Toolbox

_MARK = "!"


def message_of(command: str) -> UserMessage:
    return UserMessage((Text(_MARK + command),))


def command_in(message: Message) -> str:
    text = text_of(message)
    if not text.startswith(_MARK):
        raise InvalidRequest(f"This run is a command, so its text must begin with `{_MARK}`.", param="text")
    return text.removeprefix(_MARK)


def require_allowed(settings: Settings, caller: Caller, session: Session, command: str) -> None:
    """Whoever sends a command would be the one to approve it, so only a rule that denies holds it back."""
    if is_blank(command):
        raise InvalidRequest("The command is empty.", param="command", code="empty_input")
    if len(command) > MAX_LENGTH:  # rules read no further
        message = f"A command may have {MAX_LENGTH} characters. Write it to a file, and run that."
        raise InvalidRequest(message, param="command", code="command_too_long")
    if session.workspace is None:
        raise InvalidRequest("This session has no workspace to run a command in.", code="no_workspace")
    access.require_tool(caller, Shell.name)
    if decide(Action(Shell.name, Shell.effect, command), settings.tools.rules, (), "auto") == "deny":
        message = "A rule in the server's config forbids this command."
        raise Forbidden(message, param="command", code="command_denied")


def keep_for_agent(turn: NativeTurn) -> None:
    """An external agent's own conversation lacks this run, which it is then given with its next input."""
    session, place = turn.session, AgentPosition.read(turn.session.position)
    if place.lacks_after is None:
        stored = replace(place, lacks_after=turn.journal.run.start_id or 0).stored()

        def write(tx: Transaction, messages: Sequence[Message]) -> None:
            sessions.update(tx, session.id, position=stored)

        turn.journal.on_write.append(write)


def are_all(messages: Sequence[Message]) -> bool:
    """Whether the messages hold nothing but such commands."""
    has_answers = any(isinstance(each, AssistantMessage) and each.route for each in messages)
    inputs = [text_of(each) for each in messages if isinstance(each, UserMessage)]
    return not has_answers and all(each.startswith(_MARK) for each in inputs)


async def run(
    turn: NativeTurn, settings: Settings, processes: Processes, sandbox: Sandbox | None, result_cap: int
) -> Ending:
    """Run the staged command. The run completes whatever the exit code, which is in the call's result."""
    journal, session = turn.journal, turn.session
    command = command_in(journal.staged[-1])
    require_allowed(settings, journal.db.caller, session, command)
    assert session.workspace
    scope = ToolContext(
        Path(session.workspace),
        _with_longest_timeout(settings),
        processes,
        session.id,
        journal.run.id,
        turn.files.will_write,
        environment=turn.environment,
        sandbox=sandbox,
        warn=turn.warn_for_good,
    )
    call = ToolCall(f"call_{new_uid()}", Shell.name, orjson.dumps({"command": command}).decode())
    journal.add(AssistantMessage((call,)))
    runner = ToolRunner(Toolbox([Shell(scope)]), turn, lambda calls: result_cap, lambda call: True)
    await runner.answer_open_calls()
    return Ending(Status.COMPLETED)


def _with_longest_timeout(settings: Settings) -> Settings:
    """A model can ask for more time, and a person cannot."""
    tools = settings.tools.model_copy(update={"shell_seconds": settings.tools.max_shell_seconds})
    return settings.model_copy(update={"tools": tools})
