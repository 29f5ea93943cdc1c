"""One node among several. The tables say what there is to do, and a notice only says that it is worth looking."""

import asyncio
import logging
from functools import partial

from respool.errors import RespoolError
from respool.history.runs import STOPPED, SUPERSEDED
from respool.safe_json import JsonObject
from respool.sessions.node.node import Node
from respool.sessions.node.recovery import pick_up, tidy_workspaces
from respool.sessions.node.relay import Relay
from respool.sessions.responses.resume import Resumer
from respool.store.db.database import SharedDatabase
from respool.store.tables import holders, leases
from respool.tasks import Bell

log = logging.getLogger(__name__)

LOOK_SECONDS = 1.0
_ENDINGS = {ending.code: ending for ending in (STOPPED, SUPERSEDED)}


class ClusterMember:
    """Takes over the runs of lost nodes, and does what other nodes ask of this one."""

    def __init__(self, db: SharedDatabase, node: Node, resumer: Resumer) -> None:
        self._node = node
        self._resumer = resumer
        self._db = db
        self._bell = Bell()
        self._relay = Relay(db, node.feeds)
        db.listen_to_others(self._hear)

    async def start(self) -> None:
        await tidy_workspaces(self._db, self._node.workspaces)
        await self._look()
        self._node.tasks.start(self._keep_looking())
        self._node.tasks.start(self._relay.keep_relaying())

    def _hear(self, message: JsonObject) -> None:
        feeds = self._node.feeds
        for session_id in feeds.watched() if message.get("missed") else message.get("changed", ()):
            feeds.notify(session_id)
            self._node.scheduler.freed(session_id)
        if message.get("missed"):
            self._node.contexts.clear()
        elif erased := message.get("erased"):
            self._node.contexts.forget_between(*erased)
        self._node.contexts.forget(message.get("removed", ()))
        if message.get("look") or message.get("missed"):
            self._bell.ring()
        if message.get("schedules") or message.get("missed"):
            self._node.schedules.timer.bell.ring()
        self._relay.hear(message)

    async def _keep_looking(self) -> None:
        trouble = None
        while True:
            await self._bell.wait(LOOK_SECONDS)
            try:
                if not self._db.has_lease:
                    await self._rejoin()
                await self._look()
                trouble = None
            except RespoolError as error:
                if type(error) is not trouble:
                    log.warning("%s", error.message)
                trouble = type(error)

    async def _rejoin(self) -> None:
        """Its runs may be another node's by now. They are dropped unwritten, and picked up again from the tables."""
        node = self._node
        while dropped := list(node.live):
            await asyncio.gather(*(live.abandon() for live in dropped))
            await node.processes.end_runs([live.run.id for live in dropped])
        await self._db.rejoin()
        log.warning("This node had lost its lease, and has taken a new one.")
        await tidy_workspaces(self._db, node.workspaces)
        self._hear({"missed": True})

    async def _look(self) -> None:
        node, db = self._node, self._db
        work = await db.read(leases.work_for)
        if work.has_expired and db.may_expire_leases:
            await db.write(leases.end_expired)
            work = await db.read(leases.work_for)
        for live in node.live:
            if code := work.stops.get(live.run.id):
                live.stop(_ENDINGS.get(code, STOPPED))
        for run_id in () if node.scheduler.is_closed else work.orphans:
            if await db.write(partial(leases.adopt, run_id=run_id)):
                await pick_up(db, node, self._resumer, run_id)
        for session_id in work.due_sessions:
            node.scheduler.wake(session_id)
        await self._end_deleted()

    async def _end_deleted(self) -> None:
        """Another node may have deleted a session whose processes are here."""
        node = self._node
        if busy := node.processes.session_ids():
            for session_id in await self._db.read(
                lambda tx: [each for each in busy if not holders.survives(tx, each)]
            ):
                await node.processes.end_session(session_id)
