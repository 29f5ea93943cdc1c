"""`kill -9` of bridge and server while chats talk. The tests run it for a few kills, and this command at full length:

python -m tests.chats.campaign [telegram] [slack] [discord] [--kills 100] [--chats 20]
"""

import argparse
import json
import re
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from tests.chats.discord_stand_in import DiscordStandIn
from tests.chats.forked_bridge import ForkedBridge
from tests.chats.slack_stand_in import SlackStandIn
from tests.chats.telegram_stand_in import TelegramStandIn
from tests.scripted import Reply
from tests.support.forgetful import Forgetful
from tests.support.forking import ForkedServer
from tests.support.helpers import eventually
from tests.support.server import clean_environment

STAND_INS = {kind.name: kind for kind in (TelegramStandIn, SlackStandIn, DiscordStandIn)}
# Pauses and rate limits pass ten times as fast, so that more is posted between two kills.
TIME_SCALE = 0.1
PATIENCE = 120
_MESSAGE = re.compile(r"msg\d+")


class Talk:
    """Chats that each keep two messages unanswered, so that one is queued. Every fourth is a group."""

    def __init__(self, app, count):
        self.app = app
        self.people = [app.person(f"P{number}") for number in range(count)]
        self.chats = [
            app.direct(each) if number % 4 else app.group() for number, each in enumerate(self.people)
        ]
        self.said = {chat: [] for chat in self.chats}
        self._count = 0

    def answered(self, chat):
        return set(re.findall(r"done (msg\d+)\.", " ".join(self.app.texts(chat))))

    def unanswered(self, chats=None):
        return [word for chat in chats or self.chats for word in set(self.said[chat]) - self.answered(chat)]

    def answers(self):
        return sum(len(self.answered(chat)) for chat in self.chats)

    def speak(self, most=2):
        for chat, person in zip(self.chats, self.people, strict=True):
            if len(self.unanswered([chat])) < most:
                self._count += 1
                self.said[chat].append(f"msg{self._count}")
                self.app.say(chat, person, self.said[chat][-1], mention=chat.kind == "group")

    @contextmanager
    def going_on(self):
        ended = threading.Event()

        def keep_speaking():
            while not ended.wait(0.2):
                self.speak()

        thread = threading.Thread(target=keep_speaking)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def await_answers(self, count):
        wanted = self.answers() + count
        eventually(lambda: self.answers() >= wanted, PATIENCE)


def answer_slowly(request):
    word = _MESSAGE.findall(
        " ".join(str(each["content"]) for each in request.messages if each["role"] == "user")
    )[-1]
    return Reply(f"About {word}: there is this, and that, and now I am done {word}.", chunk=20, delay=0.1)


def kills(root, name, count=100, chats=20):
    """Each kill hits the bridge, the server or both. The next comes once answers flow again."""
    random, victims = Random(0), Counter()
    with STAND_INS[name](TIME_SCALE) as app, Forgetful() as provider, (root / "bridge.log").open("w") as log:
        provider.respond = answer_slowly
        talk = Talk(app, chats)
        table = "".join(f"{key} = {json.dumps(value)}\n" for key, value in app.config(talk.people).items())
        (root / "bridge.toml").write_text(f"[bridges.{name}]\n{table}")
        flags = ("--data", str(root / "data"), "--config", str(root / "bridge.toml"))
        with (
            ForkedBridge(name, TIME_SCALE, flags, clean_environment(root) | app.environment, log) as bridge,
            ForkedServer(root / "data", "--upstream", provider.url, "--model", "scripted") as server,
        ):
            bridge.start()
            # A chat that has never been heard cannot be caught up with.
            eventually(lambda: getattr(app, "is_connected", True), PATIENCE)
            talk.speak()
            eventually(lambda: not talk.unanswered(), PATIENCE)
            with talk.going_on():
                for number in range(count):
                    time.sleep(random.uniform(0.2, 0.8))
                    victim = ("bridge", "server", "both")[number % 3]
                    victims[victim] += 1
                    _kill_and_start(
                        bridge if victim != "server" else None, server if victim != "bridge" else None
                    )
                    talk.await_answers(chats // 2)
            eventually(lambda: not talk.unanswered(), PATIENCE)
            eventually(lambda: not server.get("/api/deliveries", bridge=name)["data"], PATIENCE)
            resumed = sum(_check_runs(server, name, chat, words) for chat, words in talk.said.items())
            assert bridge.kill()
        assert not provider.refused
        messages = sum(map(len, talk.said.values()))
        doubled = sum(len(app.posted(chat)) for chat in talk.chats) - messages
    assert "Traceback" not in (root / "bridge.log").read_text()
    return (
        f"{count} kills ({dict(victims)}) while {chats} chats talked: {messages:,} messages, none lost or run twice; "
        f"{resumed:,} runs resumed, {doubled} posts doubled"
    )


def _kill_and_start(bridge, server):
    if bridge:
        assert bridge.kill(), "the bridge had ended by itself"
    if server:
        server.restart()
    if bridge:
        bridge.start()


def _check_runs(server, name, chat, words):
    """Each message began one run. Any other run resumes one that was interrupted. Returns how many did."""
    (session,) = server.get("/api/sessions", key=f"agent:main:{name}:{chat.kind}:{chat.id}")["data"]
    inputs = server.entries(session["id"], "user")
    said = [each for each in inputs if each["role"] == "user"]
    assert sorted(_MESSAGE.search(each["text"])[0] for each in said) == sorted(words)
    sql = "SELECT runs.status FROM runs JOIN sessions ON sessions.id = session_id WHERE sessions.key = ?"
    statuses = Counter(status for (status,) in server.rows(sql, session["key"]))
    resumed = len(inputs) - len(said)
    assert statuses == Counter(completed=len(words), interrupted=resumed)
    return resumed


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chats.campaign")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(STAND_INS)}; by default all")
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--chats", type=int, default=20)
    options = parser.parse_args()
    if unknown := set(options.names) - STAND_INS.keys():
        parser.error(f"there is no platform {unknown.pop()}")
    for name in options.names or STAND_INS:
        with TemporaryDirectory() as root:
            try:
                print(f"{name}: {kills(Path(root), name, options.kills, options.chats)}", flush=True)
            except AssertionError as failure:
                failure.add_note((Path(root) / "bridge.log").read_text()[-5000:])
                raise


if __name__ == "__main__":
    main()
