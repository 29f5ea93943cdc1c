"""A real bridge in a thread of the test's process, between a stand-in and a real server."""

import asyncio
import threading
from contextlib import suppress

from respool.bridges.chat.bridge import run_bridge
from respool.bridges.chat.platform import TokenRefused
from respool.client import ApiError
from respool.config.bridges import BridgeSettings
from tests.chats.stand_in import PATIENCE
from tests.support.helpers import eventually


class Bridge:
    """Ann is listed, and `chat` is her direct chat. The server may be restarted, or be given another key."""

    def __init__(self, app, server, folder, **grants):
        self.app, self.server, self.folder = app, server, folder
        self.ann = app.person("Ann")
        self.chat = app.direct(self.ann)
        grants = {"workspaces": [str(folder)], "tools": ["*"]} | grants
        self.key = server.do("/api/keys", name=f"bridge-{app.name}", **grants)
        self.failure = None
        self._thread = None

    def start(self, *, adapt=lambda platform: None, **settings):
        """`adapt` may change the platform before it is used."""
        self.stop()
        table = self.app.config([self.ann]) | {"workspace": self.folder} | settings
        started = threading.Event()
        platform = self.app.platform()
        adapt(platform)
        work = self._run(BridgeSettings.model_validate(table), platform, started)
        self._thread = threading.Thread(target=asyncio.run, args=[work], daemon=True)
        self._thread.start()
        assert started.wait(PATIENCE), self.failure
        return self

    def stop(self):
        if self._thread:
            with suppress(RuntimeError):  # it has ended by itself
                self._cancel()
            self._thread.join(PATIENCE)
            assert not self._thread.is_alive()
            self._thread = None

    def say(self, text, **options):
        return self.app.say(self.chat, self.ann, text, **options)

    def sees(self, text):
        return self.app.wait_for_text(self.chat, text)

    def ask(self, text, expected, **options):
        """Write, and wait for a new message that holds `expected`."""
        before = len(self.texts())
        self.say(text, **options)
        return self.app.wait(
            lambda: next(
                (each for each in self.app.posted(self.chat)[before:] if expected in each.text), None
            )
        )

    def press(self, posted, label, sender=None, **options):
        return self.app.told(self.app.press(posted, label, sender or self.ann, **options))

    def texts(self):
        return self.app.texts(self.chat)

    def settle(self):
        """Wait until every delivery has ended."""
        eventually(lambda: not self.server.get("/api/deliveries", bridge=self.app.name)["data"])

    def sessions(self):
        return self.server.get("/api/sessions", archived="any")["data"]

    def session(self):
        key = f"agent:main:{self.app.name}:direct:{self.chat.id}"
        return next(iter(self.server.get("/api/sessions", key=key)["data"]), None)

    def runs(self):
        """Those of Ann's session, oldest first."""
        session = self.session()
        return self.server.get(f"/api/sessions/{session['id']}/runs")["data"][::-1] if session else []

    def wait_for_runs(self, *statuses):
        eventually(lambda: tuple(run["status"] for run in self.runs()) == statuses)

    def paired(self, name):
        """A new person whom the operator has let in."""
        person = self.app.person(name)
        pairing = self.server.do("/api/pairings", bridge=self.app.name, sender=person.id, name=name)
        self.server.do("/api/pairings/confirm", code=pairing["code"])
        return person

    async def _run(self, settings, platform, started):
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        self._cancel = lambda: loop.call_soon_threadsafe(task.cancel)
        listen = platform.listen

        async def connection():
            return self.server.url, self.key["secret"]

        async def listen_and_tell(receiver):
            connected = receiver.connected

            async def tell():
                await connected()
                started.set()

            receiver.connected = tell
            await listen(receiver)

        platform.listen = listen_and_tell
        try:
            await run_bridge(self.app.name, settings, platform, connection)
        except asyncio.CancelledError:
            pass
        except (ApiError, TokenRefused) as error:
            self.failure = error
        finally:
            await platform.close()
