"""Has Markdown rendered in a child process. In a thread, one slow regular expression would hold up the whole server."""

import asyncio
import sys
from contextlib import suppress
from weakref import WeakValueDictionary

import orjson

from respool.server.http.errors import HttpError
from respool.tasks import BackgroundTasks

# For a request's turn and its rendering together. The child keeps to a much lower limit of its own.
PATIENCE_SECONDS = 15
IDLE_SECONDS = 300

_MAX_REPLY_BYTES = 64 * 2**20
# Without -P, the child would import from the working folder, where agents write.
_COMMAND = (sys.executable, "-P", "-m", "respool.server.web.markdown")


class Renderer:
    """One child process, which starts when it is needed and ends when it is idle. Callers take turns at it."""

    def __init__(self) -> None:
        self._jobs: asyncio.Queue[tuple[list[str], asyncio.Future[bytes]]] = asyncio.Queue()
        self._turns: WeakValueDictionary[str | None, asyncio.Lock] = WeakValueDictionary()
        self._background = BackgroundTasks()
        self._serving: asyncio.Task[None] | None = None

    async def render(self, texts: list[str], caller: str | None) -> bytes:
        """The blocks of each text, as JSON."""
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS), self._turns.setdefault(caller, asyncio.Lock()):
                reply: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
                self._jobs.put_nowait((texts, reply))
                if self._serving is None or self._serving.done():
                    self._serving = self._background.start(self._serve())
                if blocks := await reply:
                    return blocks
        raise HttpError(503, "renderer_unavailable", "Markdown cannot be rendered just now.")

    async def _serve(self) -> None:
        while not self._jobs.empty():
            # In a session of its own, it does not get the terminal's Ctrl-C. It ends when its input closes.
            child = await asyncio.create_subprocess_exec(
                *_COMMAND,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                limit=_MAX_REPLY_BYTES,
                start_new_session=True,
            )
            try:
                with suppress(TimeoutError):
                    await self._feed(child)
            finally:
                with suppress(ProcessLookupError):
                    child.kill()
                await child.communicate()

    async def _feed(self, child: asyncio.subprocess.Process) -> None:
        """Ends when the child is idle, stuck or gone. The job that it fails at gets an empty reply."""
        assert child.stdin and child.stdout
        while True:
            async with asyncio.timeout(IDLE_SECONDS):
                texts, reply = await self._jobs.get()
            if reply.done():
                continue
            line = b""
            try:
                if child.returncode is None:
                    child.stdin.write(orjson.dumps(texts) + b"\n")
                    async with asyncio.timeout(PATIENCE_SECONDS):
                        line = await child.stdout.readline()
            finally:
                if not reply.done():
                    reply.set_result(line if line.endswith(b"\n") else b"")
            if not line.endswith(b"\n"):
                return
