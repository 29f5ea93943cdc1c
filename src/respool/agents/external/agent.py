"""One turn of an external agent. However it ends, we learn where the agent's conversation is."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import NoReturn

from respool.agents.external.driver import AgentError, Driver, Launch
from respool.agents.external.recorder import Recorder
from respool.agents.protocol import DrivenTurn, Position
from respool.history.entries import Outcome, Stop
from respool.history.runs import Ending, Status
from respool.processes.sandbox import git_guard
from respool.tasks import uninterrupted

log = logging.getLogger(__name__)

# What an agent gets to abort its turn and say where it is. After that its process is ended.
STOP_SECONDS = 2
RECOVER_SECONDS = 15

_LOCATE_SECONDS = 30

Work = Callable[[Recorder], Awaitable[Ending]]


class ExternalAgent:
    """Runs one turn through a driver that is open. It stays so only if the turn completes."""

    def __init__(self, name: str, driver: Driver, work: Work) -> None:
        self._name = name
        self._driver = driver
        self._work = work

    async def run(self, turn: DrivenTurn) -> Ending:
        record = Recorder(turn, self._name, self._driver.confinement)
        working = asyncio.ensure_future(self._work(record))
        watchers = [asyncio.create_task(self._steer(turn, record)), asyncio.create_task(_limit(turn, record))]
        try:
            done, _ = await asyncio.wait([working, *watchers], return_when=asyncio.FIRST_COMPLETED)
            with _understanding(self._driver):
                ending = (working if working in done else done.pop()).result()
            async with deadline(self._driver, _LOCATE_SECONDS, "say where it is"):
                position = await self._driver.locate()
            if self._driver.confinement:
                await self._driver.confinement.sync()
            await turn.reach(position)
        except BaseException as error:
            stop = Stop.FAILED if isinstance(error, AgentError) else Stop.STOPPED
            await uninterrupted(self._cut_short(turn, record, working, watchers, stop))
            raise
        await uninterrupted(self._wind_up(record, watchers, ending))
        return ending

    async def _wind_up(
        self, record: Recorder, watchers: list[asyncio.Task[NoReturn]], ending: Ending
    ) -> None:
        await _cancel(*watchers)
        is_complete = ending.status is Status.COMPLETED
        if not is_complete:
            self._name_refused_hosts(record)
        # Steering that it has not taken becomes the next run, and must not also wait in its queue.
        if record.steering or not is_complete:
            await self._driver.close()
        await self._guard_git(record)
        record.close(
            *((Stop.DONE, Outcome.UNANSWERED) if is_complete else (Stop.FAILED, Outcome.INTERRUPTED))
        )

    async def _cut_short(
        self,
        turn: DrivenTurn,
        record: Recorder,
        working: asyncio.Future[Ending],
        watchers: list[asyncio.Task[NoReturn]],
        stop: Stop,
    ) -> None:
        try:
            await _cancel(*watchers)
            record.stop()
            self._name_refused_hosts(record)
            position = await self._abort(working)
        finally:
            await self._driver.close()
            await _cancel(working)
            await self._guard_git(record)
            record.close(stop, Outcome.INTERRUPTED)
        position = position or await recovered(type(self._driver), self._driver.launch, turn.position)
        if position:
            await turn.reach(position)

    async def _guard_git(self, record: Recorder) -> None:
        tree = self._driver.launch.background.tree
        if tree and (warning := await tree.git_warning()):
            record.warn(git_guard.WARNING, warning)

    def _name_refused_hosts(self, record: Recorder) -> None:
        """Its model may be among them. Agents also call home, so after a good turn this would be noise."""
        confinement = self._driver.confinement
        if confinement and confinement.gateway and confinement.gateway.refused:
            hosts = ", ".join(map(str, confinement.gateway.refused))
            advice = f"If the model is there, add that to `agents.{self._name}.hosts`."
            record.warn("sandbox_hosts_refused", f"The sandbox refused connections to {hosts}. {advice}")

    async def _abort(self, working: asyncio.Future[Ending]) -> Position | None:
        """None if the agent does not answer in time."""
        with suppress(AgentError):
            async with deadline(self._driver, STOP_SECONDS, "stop"):
                if not working.done():
                    await self._driver.abort()
                    await asyncio.wait([working])
                if self._driver.is_alive:
                    return await self._driver.locate()
        return None

    async def _steer(self, turn: DrivenTurn, record: Recorder) -> NoReturn:
        await (record.has_begun if self._driver.product.abilities.steering else asyncio.Event()).wait()
        while True:
            for message in await turn.steering(wait=True):
                record.steering.append(message)
                with suppress(AgentError):  # its turn has just ended, so this becomes the next run
                    await self._driver.steer(message)


async def recovered(kind: type[Driver], launch: Launch, position: Position | None) -> Position | None:
    """Where a conversation ends, by the files of an agent that died. None if they do not say."""
    if position is None:
        return None
    try:
        async with closing_within(kind(launch), RECOVER_SECONDS, "read its files") as driver:
            return await driver.recover(position)
    except AgentError as error:
        log.warning("The end of a turn that was cut short is unknown. %s", error.message)
        return None


@asynccontextmanager
async def closing_within(driver: Driver, seconds: float, task: str) -> AsyncIterator[Driver]:
    try:
        async with deadline(driver, seconds, task):
            yield driver
    finally:
        await uninterrupted(driver.close())


@asynccontextmanager
async def deadline(driver: Driver, seconds: float, task: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            with _understanding(driver):
                yield
    except TimeoutError:
        message = f"{driver.product.title} did not {task} within {seconds:g} seconds."
        raise AgentError(message, code="agent_timeout") from None


@contextmanager
def _understanding(driver: Driver) -> Iterator[None]:
    """Drivers take a message to have the shape that its agent documents. These errors say that one had not."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        title = driver.product.title
        log.warning("A message from %s could not be read.", title, exc_info=error)
        message = f"{title} sent a message that Respool cannot read. Its protocol may have changed."
        raise AgentError(message, code="agent_unreadable") from error


async def _limit(turn: DrivenTurn, record: Recorder) -> NoReturn:
    while True:
        await record.between_steps.wait()
        turn.journal.check_limits()


async def _cancel(*tasks: asyncio.Future[Ending] | asyncio.Task[NoReturn]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
