"""`respool chat`."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import click

from respool.cli.options import examples, targeted
from respool.cli.output import busy, say
from respool.cli.session_choice import SessionChoice, choice_options
from respool.cli.target import ServerTarget
from respool.cli.terminal.conversation import Chat, Conversation
from respool.cli.terminal.follower import is_embedded
from respool.cli.terminal.keyboard import can_ask, can_keep_a_prompt, pick
from respool.cli.terminal.plain_chat import PlainChat
from respool.client.opening import require_ready


@click.command(
    epilog=examples(
        "chat",
        "chat --continue",
        "chat --plan",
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
@click.option("--plan", is_flag=True, help="Start in plan mode: nothing changes until you accept a plan.")
@targeted
def chat(target: ServerTarget, choice: SessionChoice, plan: bool) -> None:
    """Talk to an agent in this folder. No server needs to be running.

    You can type while it works. Esc or Ctrl-C stops the agent, Ctrl-D leaves, and /help lists what else you can do.
    """
    with ExitStack() as stack:
        # This connection keeps a background server alive for as long as the chat lasts.
        with busy("Starting"):
            client = stack.enter_context(target.connect(for_runs=True))
        with busy("Opening the session"):
            require_ready(client, choice.agent)
            session = choice.open(target, client)
        talk = Conversation(target, client, session, is_new=choice.is_new)
        talk.is_planning = plan
        if choice.is_new and not (choice.agent or choice.model) and is_embedded(session) and can_ask():
            talk.attempt(partial(_offer_agents, talk, choice))
        choice.mention_sandbox(talk.session)
        talk.chat = _chat_for(talk)
        talk.chat.converse()
        talk.attempt(talk.leave, starts_server=False)


def _chat_for(talk: Conversation) -> Chat:
    if not can_keep_a_prompt():
        return PlainChat(talk)
    from respool.cli.terminal.live.chat import LiveChat

    return LiveChat(talk)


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
