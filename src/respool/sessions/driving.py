"""A run of an external agent: open its conversation, tell it what it lacks, and pass on the input."""

import asyncio
from contextlib import suppress
from functools import partial

from respool.agents.driver import AgentError, ConversationLost, Driver
from respool.agents.external import ExternalAgent, recovered
from respool.agents.registry import driver_of, settings_of
from respool.context.handover import handover
from respool.context.view import Context
from respool.history.entries import Message, UserMessage, images
from respool.history.parts import Text
from respool.history.runs import Ending, Status
from respool.sessions.driven_turn import ExternalTurn
from respool.sessions.drivers import Opened, keep, launch_for, opened
from respool.sessions.places import Place
from respool.sessions.runtime import Runtime
from respool.tasks import uninterrupted


async def drive(runtime: Runtime, turn: ExternalTurn) -> Ending:
    earlier, given = turn.context, turn.staged[:]
    await turn.commit()  # watchers see the input while the agent starts
    agent, lacks_after = await _open(runtime, turn)
    driver = agent.driver
    try:
        await turn.start_at(Place(agent.position, lacks_after))
        message = await _message(runtime, turn, driver, earlier, given)
        ending = await ExternalAgent(turn.session.agent, driver, partial(driver.prompt, message)).run(turn)
    except BaseException:
        await uninterrupted(driver.close())
        raise
    if ending.status is Status.COMPLETED and turn.position:
        keep(runtime, turn.session, driver, turn.position)
    return ending


async def recover_position(runtime: Runtime, turn: ExternalTurn) -> None:
    """The server died in this run, and took the agent with it."""
    with suppress(AgentError):  # the next run says that it is no longer installed
        launch = await launch_for(runtime, turn.session)
        if position := await recovered(driver_of(turn.session.agent), launch, turn.position):
            await turn.reach(position)


async def _open(runtime: Runtime, turn: ExternalTurn) -> tuple[Opened, int]:
    """Also returns the entry behind which its conversation lacks our history."""
    position = turn.place.resumable
    try:
        agent = await opened(runtime, turn.session, position)
    except ConversationLost as error:
        turn.warn("conversation_lost", f"{error.message} It goes on in a new conversation.")
        return await opened(runtime, turn.session, None), 0
    if position and agent.position.mark != position.mark:
        message = (
            f"{agent.driver.product.title}'s own conversation holds turns that this history does not show."
        )
        turn.warn("agent_moved_on", message)
    return agent, (turn.place.lacks_after or 0) if position else 0


async def _message(
    runtime: Runtime, turn: ExternalTurn, driver: Driver, earlier: Context, given: list[Message]
) -> UserMessage:
    title = driver.product.title
    parts = tuple(part for each in given if isinstance(each, UserMessage) for part in each.parts)
    if images(UserMessage(parts)) and not driver.product.abilities.images:
        raise AgentError(f"{title} takes no images.", code="images_not_supported")
    tokens = settings_of(runtime.settings, turn.session.agent).handover_tokens
    lacking = await asyncio.to_thread(handover, earlier, turn.place.lacks_after or 0, tokens)
    if lacking is None:
        return UserMessage(parts)
    form = (
        f"a transcript that was abridged to about {tokens} tokens" if lacking.is_abridged else "a transcript"
    )
    turn.warn("handed_over", f"{title} was given the history that it lacked as {form}.")
    return UserMessage((Text(lacking.text), *parts))
