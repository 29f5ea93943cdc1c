"""The chat one turn at a time, for pipes and for terminals that cannot keep a prompt under the output."""

import signal
from collections.abc import Callable
from functools import partial

from respool.cli.output import err, out, say
from respool.cli.terminal import slash
from respool.cli.terminal.conversation import Conversation
from respool.cli.terminal.follower import RunFollower
from respool.cli.terminal.keyboard import ChatPrompt
from respool.cli.terminal.screen import Screen
from respool.cli.terminal.transcript import PROMPT
from respool.client.results import Run


class PlainChat:
    """Reads a line, follows its run to the end, and reads the next."""

    def __init__(self, talk: Conversation) -> None:
        self._talk = talk

    def converse(self) -> None:
        talk = self._talk
        talk.attempt(talk.introduce)
        messages = ChatPrompt(PROMPT, partial(slash.descriptions, talk), talk.folder, talk.earlier_inputs)
        while not talk.is_over:
            draft, talk.draft = talk.draft, ""
            err.print()
            try:
                line = messages.read(draft).strip()
            except EOFError:
                return
            except KeyboardInterrupt:
                say(slash.HOW_TO_LEAVE, "dim")
                continue
            if slash.is_command(line):
                talk.attempt(partial(slash.perform, talk, line))
            elif line:
                talk.attempt(partial(talk.send, line))

    def start(self, begin: Callable[[], Run]) -> None:
        talk = self._talk
        talk.session = talk.client.get_session(talk.session.id)
        if talk.session.status == "waiting":
            talk.catch_up(1)
        self._follow(Screen(out), lambda follower: follower.start(begin))

    def take_up(self, screen: Screen, cursor: int) -> None:
        client = self._talk.client
        if run_id := client.get_session(self._talk.session.id).active_run_id:
            self._follow(screen, lambda follower: follower.join(client.get_run(run_id), cursor))

    def _follow(self, screen: Screen, follow: Callable[[RunFollower], Run]) -> None:
        talk = self._talk
        follower = RunFollower(talk.client, talk.session, screen, talk.decide)
        run = follow(follower)
        talk.is_over = follower.signal == signal.SIGTERM
        talk.conclude(screen, run, used_tools=follower.used_tools)
        if talk.has_plan(run):
            talk.review_plan()
