"""`respool chat`."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import click

from respool.cli.options import examples, targeted
from respool.cli.output import busy, err, say
from respool.cli.session_choice import SessionChoice, choice_options
from respool.cli.target import ServerTarget
from respool.cli.terminal import slash
from respool.cli.terminal.conversation import Conversation
from respool.cli.terminal.follower import is_embedded
from respool.cli.terminal.keyboard import ChatPrompt, can_ask, pick
from respool.cli.terminal.transcript import PROMPT
from respool.client import ApiError, Client
from respool.errors import RespoolError


@click.command(
    epilog=examples(
        "chat",
        "chat --continue",
        "chat --agent codex",
        "chat --model ollama/qwen3 --approval auto --sandbox workspace",
    )
)
@click.option(
    "--agent",
    metavar="NAME",
    help="builtin, pi, codex, opencode, claude or an ACP agent.  [default: builtin]",
)
@choice_options
@targeted
def chat(target: ServerTarget, choice: SessionChoice) -> None:
    """Talk to an agent in this folder. No server needs to be running.

    Ctrl-C stops the agent, Ctrl-D leaves, and /help lists what else you can do.
    """
    with ExitStack() as stack:
        # This connection keeps a background server alive for as long as the chat lasts.
        with busy("Starting"):
            client = stack.enter_context(target.connect(for_runs=True))
        with busy("Opening the session"):
            _require_ready(client, choice.agent)
            session = choice.open(target, client)
        talk = Conversation(target, client, session, is_new=choice.is_new)
        if choice.is_new and not (choice.agent or choice.model) and is_embedded(session) and can_ask():
            _attempt(talk, partial(_offer_agents, talk, choice))
        choice.mention_sandbox(talk.session)
        _attempt(talk, talk.introduce)
        _converse(talk)
        _attempt(talk, talk.leave, starts_server=False)


def _require_ready(client: Client, name: str | None) -> None:
    """Refuse an agent that cannot run, before the user has written a message."""
    if name in (None, "builtin"):
        return
    for agent in client.list_agents().data:
        if agent.name == name and not agent.ready:
            raise RespoolError(agent.advice or f"{agent.title} is not ready.")


def _offer_agents(talk: Conversation, choice: SessionChoice) -> None:
    """With no model configured, offer the installed agents: they are a better start than the embedded model."""
    with busy("Looking for agents"):
        builtin, *others = talk.client.list_agents().data
    ready = [agent for agent in others if agent.ready]
    if not (builtin.unconfigured and ready):
        return
    say("No model is configured, but these agents are installed. Each keeps its own login.")
    for number, agent in enumerate(ready, 1):
        say(f"  {number}. {agent.title} {agent.version or ''}  (--agent {agent.name})")
    say(f"  {len(ready) + 1}. The built-in agent, with a small model that runs on this machine")
    index = pick("Which one? [1] ", len(ready) + 1) or 0
    if index < len(ready):
        session = replace(choice, agent=ready[index].name).open(talk.target, talk.client)
        talk.switch_to(session, is_new=True)


def _converse(talk: Conversation) -> None:
    messages = ChatPrompt(PROMPT, slash.DESCRIPTIONS, talk.earlier_inputs)
    while not talk.is_over:
        draft, talk.draft = talk.draft, ""
        err.print()
        try:
            line = messages.read(draft).strip()
        except EOFError:
            return
        except KeyboardInterrupt:
            say("Ctrl-D or /quit leaves.", "dim")
            continue
        if slash.is_command(line):
            _attempt(talk, partial(slash.perform, talk, line))
        elif line:
            _attempt(talk, partial(talk.send, line))


def _attempt(talk: Conversation, action: Callable[[], None], *, starts_server: bool = True) -> None:
    """Run `action` on a new connection, since the server may have restarted. No failure ends the chat."""
    try:
        with talk.target.connect(for_runs=starts_server) as talk.client:
            talk.target.admit(talk.client, talk.session)
            action()
    except (ApiError, RespoolError) as error:
        say(error.message, "red")
    except (KeyboardInterrupt, EOFError):
        say("Cancelled.", "dim")
