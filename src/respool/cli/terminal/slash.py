"""The chat's commands."""

import re
from collections.abc import Callable
from typing import Literal

from rich.text import Text

from respool.cli.diff import changes_since, last_changes
from respool.cli.naming import short_id
from respool.cli.output import busy, print_table, say, table, write
from respool.cli.terminal import undoing
from respool.cli.terminal.conversation import Conversation
from respool.cli.terminal.figures import describe_compaction, print_usage
from respool.cli.terminal.patches import print_patches
from respool.errors import InvalidRequest

_KEYS = """Alt-Enter, or \\ and Enter, starts a new line. Ctrl-X Ctrl-E opens your editor.
Ctrl-C stops the agent, and Ctrl-D leaves."""


def is_command(line: str) -> bool:
    """Whether `line` is a slash command, and not a message that begins with a path such as /etc/hosts."""
    return bool(re.match(r"/[A-Za-z]*(\s|$)", line))


def perform(talk: Conversation, line: str) -> None:
    name, *rest = line.split(maxsplit=1)
    name = "/quit" if name.lower() == "/exit" else name.lower()
    if name in _COMMANDS:
        _COMMANDS[name][0](talk, "".join(rest))
    elif _has_own_commands(talk):
        talk.send(line)
    else:
        raise InvalidRequest(f"There is no command {name}. /help lists them.")


def _has_own_commands(talk: Conversation) -> bool:
    agents = talk.client.list_agents().data
    return any(each.name == talk.session.agent and each.capabilities.get("slash_commands") for each in agents)


def _diff(talk: Conversation, since: str) -> None:
    if since.lower() == "last":
        print_patches(last_changes(talk.client, talk.session.id))
    else:
        print_patches(changes_since(talk.client, talk.session.id, since))


def _fork(talk: Conversation, agent: str) -> None:
    source = short_id(talk.session.id)
    talk.switch_to(talk.client.fork(talk.session.id, agent=agent or None), is_new=False)
    say(f"You are now in {short_id(talk.session.id)}, a fork of {source} that works in the same folder.")


def _new(talk: Conversation, _: str) -> None:
    old = talk.session
    approval: Literal["ask", "auto"] = "auto" if old.approval == "auto" else "ask"
    new = talk.client.create_session(
        agent=old.agent, model=old.model, workspace=old.workspace, approval=approval
    )
    talk.switch_to(new, is_new=True)
    say("This is a new session.")


def _compact(talk: Conversation, focus: str) -> None:
    with busy("Compacting"):
        done = talk.client.compact(talk.session.id, focus=focus or None)
    say(describe_compaction(done))


def _model(talk: Conversation, name: str) -> None:
    if name:
        talk.session = talk.client.update_session(talk.session.id, model=name)
    model = talk.session.model or "the agent's own"
    say(f"The model is now {model}." if name else f"The model is {model}. /model NAME changes it.")


def _usage(talk: Conversation, _: str) -> None:
    print_usage(talk.client.get_usage(session=talk.session.id, group_by="model"), ["model"])


def _help(talk: Conversation, _: str) -> None:
    rows = table("", "")
    rows.show_header = False
    for name, (_action, argument, description) in _COMMANDS.items():
        rows.add_row(Text.assemble((name, "cyan"), " ", (argument, "dim")), description)
    print_table(rows)
    write(f"\n{_KEYS}")


def _quit(talk: Conversation, _: str) -> None:
    talk.is_over = True


# A command's name, its function, its argument and what it does.
_COMMANDS: dict[str, tuple[Callable[[Conversation, str], None], str, str]] = {
    "/undo": (undoing.undo, "", "Take back the last turn, or the /rewind just made"),
    "/redo": (undoing.redo, "", "Bring back what /undo or /rewind took"),
    "/rewind": (undoing.rewind, "[TURN]", "Go back to before any turn"),
    "/diff": (_diff, "[last]", "Show how the files have changed"),
    "/fork": (_fork, "[AGENT]", "Go on in a copy of this session"),
    "/new": (_new, "", "Start a fresh session"),
    "/compact": (_compact, "[FOCUS]", "Merge older turns into a summary"),
    "/model": (_model, "[NAME]", "Show or change the model"),
    "/usage": (_usage, "", "Show this session's tokens and cost"),
    "/help": (_help, "", "List the commands and keys"),
    "/quit": (_quit, "", "Leave"),
}
DESCRIPTIONS = {name: description for name, (_, _, description) in _COMMANDS.items()}
