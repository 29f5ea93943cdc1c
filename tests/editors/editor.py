"""An editor made of the SDK's own client. Tests drive it without `await`."""

import asyncio
import queue
import socket
import sys
import threading
from contextlib import closing

import acp
from acp import schema

from respool.bridges.acp.agent import serve
from respool.bridges.link import ServerLink
from respool.config import Settings

SECONDS = 60


class Asked:
    """A permission request that waits for `choose`."""

    def __init__(self, call, options):
        self.call, self.options = call, options
        self.names = [option.name for option in options]
        self.reply = asyncio.get_running_loop().create_future()

    def choose(self, name):
        chosen = name and self.options[self.names.index(name)].option_id
        outcome = schema.AllowedOutcome(option_id=chosen) if name else schema.DeniedOutcome()
        self.reply.get_loop().call_soon_threadsafe(self.reply.set_result, outcome)


def texts(call):
    return "\n".join(each.content.text for each in call.content if each.type == "content")


def diffs(call):
    return [(each.path, each.old_text, each.new_text) for each in call.content if each.type == "diff"]


class Editor:
    def __init__(self, folder):
        self.folder, self.updates, self._asked = str(folder), [], queue.SimpleQueue()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def bridge(self, data, url=None, token=None, **settings):
        """Talk to a bridge in this process."""

        async def bridge(end):
            reader, writer = await asyncio.open_connection(sock=end, limit=2**24)
            with closing(ServerLink(Settings(data=data, token=token), url, None)) as link, closing(writer):
                await serve(link, settings, writer, reader)

        async def connect():
            ours, theirs = socket.socketpair()
            self._ended = asyncio.create_task(bridge(theirs))
            await self._connect(*await asyncio.open_connection(sock=ours, limit=2**24))

        self._soon(connect()).result(SECONDS)
        return self

    def command(self, environment, *flags):
        """Talk to the real command."""

        async def connect():
            pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
            command = [sys.executable, "-m", "respool", "acp", *flags]
            process = await asyncio.create_subprocess_exec(*command, env=environment, cwd="/", **pipes)
            self._ended = asyncio.create_task(process.wait())
            await self._connect(process.stdout, process.stdin)

        self._soon(connect()).result(SECONDS)
        return self

    def close(self):
        """Leave. Returns the command's exit status."""

        async def leave():
            self._writer.close()
            status = await self._ended
            await self.agent.close()
            return status

        if self._loop.is_closed():
            return None
        status = self._soon(leave()).result(SECONDS)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        return status

    def do(self, method, **params):
        return self._soon(getattr(self.agent, method)(**params)).result(SECONDS)

    def new(self, **params):
        self.opened = self.do("new_session", **{"cwd": self.folder, "mcp_servers": []} | params)
        self.id = self.opened.session_id
        return self

    def load(self, session_id, method="load_session"):
        self.id = session_id
        self.opened = self.do(method, cwd=self.folder, session_id=session_id, mcp_servers=[])
        return self

    def start(self, *blocks):
        prompt = [schema.TextContentBlock(text=each) if isinstance(each, str) else each for each in blocks]
        self._turn = self._soon(self.agent.prompt(session_id=self.id, prompt=prompt))
        return self

    def finish(self):
        return self._turn.result(SECONDS).stop_reason

    def say(self, *blocks, choosing=()):
        self.start(*blocks)
        for name in choosing:
            self.asked().choose(name)
        return self.finish()

    def asked(self):
        return self._asked.get(timeout=SECONDS)

    def seen(self, *kinds):
        return [update for update in self.updates if update.session_update in kinds]

    def text(self, kind="agent_message_chunk"):
        return "".join(each.content.text for each in self.seen(kind) if each.content.type == "text")

    def calls(self):
        """Each tool call, with all of its updates applied."""
        calls = {}
        for update in self.seen("tool_call", "tool_call_update"):
            known = update if update.session_update == "tool_call" else calls[update.tool_call_id]
            changes = {name: value for name, value in update if value is not None}
            calls[update.tool_call_id] = known.model_copy(update=changes)
        return list(calls.values())

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        asked = Asked(tool_call, options)
        self._asked.put(asked)
        return schema.RequestPermissionResponse(outcome=await asked.reply)

    async def _connect(self, reader, writer):
        self._writer, self.agent = writer, acp.connect_to_agent(self, writer, reader)
        await self.agent.initialize(protocol_version=acp.PROTOCOL_VERSION)

    def _soon(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)
