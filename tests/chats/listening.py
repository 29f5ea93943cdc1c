"""A platform that listens to its stand-in, with a receiver that only records."""

import asyncio
from contextlib import asynccontextmanager


class Recorder:
    def __init__(self):
        self.messages = []
        self.presses = []
        self.connections = 0
        self.failures = set()  # "connected" or a message's text, each of which fails once
        self.is_open = asyncio.Event()  # until it is set, no call returns
        self.is_open.set()

    async def connected(self):
        self.connections += 1
        await self.is_open.wait()
        self._fail_once("connected")

    async def receive(self, message):
        self._fail_once(message.text)
        self.messages.append(message)
        await self.is_open.wait()

    async def press(self, press):
        self.presses.append(press)
        await self.is_open.wait()
        await press.tell("Allowed <once> & @everyone")

    def texts(self):
        return [message.text for message in self.messages]

    def _fail_once(self, what):
        if what in self.failures:
            self.failures.remove(what)
            raise RuntimeError("The receiver fails.")


@asynccontextmanager
async def listening(app, platform, recorder=None):
    recorder = recorder or Recorder()
    recorder.task = asyncio.create_task(platform.listen(recorder))
    try:
        await until(app, lambda: recorder.connections and app.is_connected)
        yield recorder
    finally:
        recorder.task.cancel()
        await asyncio.wait([recorder.task])


async def until(app, condition):
    return await asyncio.to_thread(app.wait, condition)


async def missed(platform, chat, after):
    return [message async for message in platform.history.missed(chat, after)]
