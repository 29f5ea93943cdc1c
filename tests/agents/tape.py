"""Stands in for an agent's program, to record its traffic or to play that back.

    python tape.py record TAPE ROOT PROGRAM ARGUMENT...
    python tape.py replay TAPE ROOT ARGUMENT...

A tape is JSON lines. Each has one key, which names its channel: what the agent heard (`arguments`, `stdin`,
`request`) or said (`stdout`, `reply`, `event`), or a `file` that it wrote. `print` and `exit` are for faults.

Only OpenCode needs aiohttp, whose import is most of a start, so that is imported where it is used.
"""

import asyncio
import json
import os
import re
import sys
from pathlib import Path

import respool

HEARD = ("arguments", "stdin", "request")
# Ids that a driver makes up. A replay hears other ones, and answers with those.
RANDOM = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{16}\b")
ADDRESS = re.compile(r"listening on (http://\S+)")
SOURCE = str(Path(respool.__file__).parent)
LINE_LIMIT = 2**27


class StandIn:
    """The side that faces the driver: standard streams and, for OpenCode, an HTTP server."""

    def __init__(self, root):
        self.places = {root: "<root>", SOURCE: "<source>", f'"{respool.__version__}"': '"<version>"'}
        self.heard = asyncio.Queue()
        self.replies = {}
        self.events = asyncio.Queue()

    def portable(self, step):
        text = json.dumps(step)
        for place, name in self.places.items():
            text = text.replace(place, name)
        return text

    def local(self, text):
        for place, name in self.places.items():
            text = text.replace(name, place)
        return json.loads(text)

    async def read_stdin(self):
        reader = asyncio.StreamReader(LINE_LIMIT)
        loop = asyncio.get_running_loop()
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
        async for line in reader:
            self.heard.put_nowait({"stdin": json.loads(line)})

    async def listen(self):
        from aiohttp import web

        app = web.Application()
        app.router.add_get("/event", self._stream_events)
        app.router.add_route("*", "/{path:.*}", self._answer)
        runner = web.AppRunner(app)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        print(f"listening on http://127.0.0.1:{runner.addresses[0][1]}", flush=True)

    def say(self, step):
        match step:
            case {"stdout": message}:
                print(json.dumps(message, ensure_ascii=False), flush=True)
            case {"event": event}:
                self.events.put_nowait(event)
            case {"reply": [line, status, body]}:
                self.replies.pop(line).set_result((status, body))

    async def _answer(self, request):
        from aiohttp import web

        line = f"{request.method} {request.path_qs}"
        body = await request.json() if request.can_read_body else None
        self.replies[line] = reply = asyncio.Future()
        self.heard.put_nowait({"request": [line, body]})
        status, answer = await reply
        return web.json_response(answer, status=status)

    async def _stream_events(self, request):
        from aiohttp import web

        stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await stream.prepare(request)
        while True:
            await stream.write(f"data: {json.dumps(await self.events.get())}\n\n".encode())


class Recording(StandIn):
    async def run(self, tape, program, *arguments):
        self._tape, self._tasks = tape, []
        self._note({"arguments": arguments})
        pipe = asyncio.subprocess.PIPE
        self._agent = await asyncio.create_subprocess_exec(
            program, *arguments, stdin=pipe, stdout=pipe, limit=LINE_LIMIT
        )
        self._tasks.append(asyncio.create_task(self._pass_on_input()))
        async for line in self._agent.stdout:
            if line.startswith(b"{"):
                self._pass_on({"stdout": json.loads(line)})
            elif address := ADDRESS.search(line.decode()):
                import aiohttp

                login = aiohttp.BasicAuth("opencode", os.environ["OPENCODE_SERVER_PASSWORD"]).encode()
                self._http = aiohttp.ClientSession(address[1], headers={"authorization": login})
                self._tasks.append(asyncio.create_task(self._pass_on_events()))
                await self.listen()

    def _note(self, step):
        with self._tape.open("a") as file:
            print(self.portable(step), file=file)

    def _pass_on(self, step):
        self._note(step)
        self.say(step)

    async def _pass_on_input(self):
        while step := await self.heard.get():
            self._note(step)
            if "stdin" in step:
                self._agent.stdin.write(json.dumps(step["stdin"]).encode() + b"\n")
            else:
                self._tasks.append(asyncio.create_task(self._pass_on_request(*step["request"])))

    async def _pass_on_request(self, line, body):
        async with self._http.request(*line.split(), json=body) as reply:
            self._pass_on({"reply": [line, reply.status, await reply.json(content_type=None)]})

    async def _pass_on_events(self):
        async with self._http.get("/event") as stream:
            async for line in stream.content:
                if line.startswith(b"data:"):
                    self._pass_on({"event": json.loads(line[5:])})


class Replay(StandIn):
    async def run(self, tape, *arguments):
        self._early, self._ids = [{"arguments": arguments}], {}
        if "serve" in arguments:
            await self.listen()
        for text in tape.read_text().removesuffix("\n").split("\n"):
            step = self.local(RANDOM.sub(lambda found: self._ids.get(found[0], found[0]), text))
            await self._play(step)
        await asyncio.Future()

    async def _play(self, step):
        match step:
            case {"file": [path, rows]}:
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                Path(path).write_text("".join(f"{json.dumps(row)}\n" for row in rows))  # noqa: ASYNC240
            case {"print": text}:
                print(text, flush=True)
            case {"exit": last_words}:
                print(last_words, file=sys.stderr, flush=True)
                os._exit(1)
            case _ if step.keys() <= set(HEARD):
                await self._wait_for(json.dumps(step))
            case _:
                self.say(step)

    async def _wait_for(self, expected):
        """Requests that a driver sends side by side may come in either order."""
        while True:
            for step in self._early:
                if RANDOM.sub("", heard := json.dumps(step)) == RANDOM.sub("", expected):
                    self._ids |= zip(RANDOM.findall(expected), RANDOM.findall(heard), strict=True)
                    return self._early.remove(step)
            try:
                self._early.append(await asyncio.wait_for(self.heard.get(), 30))
            except TimeoutError:
                await self._play({"exit": f"The tape expects {expected}, and the driver sent {self._early}."})


async def main(mode, tape, root, *arguments):
    stand_in = (Recording if mode == "record" else Replay)(root)
    reading = asyncio.create_task(stand_in.read_stdin())
    await stand_in.run(Path(tape), *arguments)
    reading.cancel()


if __name__ == "__main__":
    if sys.argv[-1] == "--version":
        print("999.0.0")
    else:
        asyncio.run(main(*sys.argv[1:]))
