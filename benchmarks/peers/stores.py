"""Runs in the peers' environment: the tool workload through a library, with no server and no model.

Each of a turn's four steps is committed, and the history is loaded once a turn. It prints what that cost, as JSON.
"""

import asyncio
import json
import sqlite3
import sys
import time
from collections.abc import Awaitable, Callable
from typing import Annotated, TypedDict

from benchmarks.text import TOOL, ToolTurn, tool_turns

# Stores a turn, and returns how many messages the model would have been sent at its end.
Keeper = Callable[[ToolTurn], Awaitable[int]]


def agents_session(path: str) -> Keeper:
    from agents import SQLiteSession

    session = SQLiteSession("one", path)

    async def keep(turn: ToolTurn) -> int:
        history = await session.get_items()
        call = {"call_id": f"call_{len(history)}"}
        for item in (
            {"role": "user", "content": turn.question},
            {"type": "function_call", "name": TOOL, "arguments": turn.arguments} | call,
            {"type": "function_call_output", "output": turn.result} | call,
            {"role": "assistant", "content": turn.answer},
        ):
            await session.add_items([item])
        return len(history) + 3

    return keep


def langgraph(path: str, *, with_deltas: bool = False) -> Keeper:
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
    from langgraph.channels import DeltaChannel
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, StateGraph, add_messages

    def extend(messages: list, writes: list[list]) -> list:
        return [*messages, *(message for write in writes for message in write)]

    class State(TypedDict):
        messages: Annotated[list, DeltaChannel(extend) if with_deltas else add_messages]

    coming = []

    def step(state: State) -> State:
        return {"messages": [coming.pop(0)]}

    steps = StateGraph(State).add_sequence([(name, step) for name in ("call", "tool", "answer")])
    saver = SqliteSaver(sqlite3.connect(path, check_same_thread=False))
    graph = steps.add_edge(START, "call").compile(checkpointer=saver)

    async def keep(turn: ToolTurn) -> int:
        call = {"name": TOOL, "args": json.loads(turn.arguments), "id": "call"}
        coming[:] = (
            AIMessage("", tool_calls=[call]),
            ToolMessage(turn.result, tool_call_id="call"),
            AIMessage(turn.answer),
        )
        thread = {"configurable": {"thread_id": "one"}}
        state = graph.invoke({"messages": [HumanMessage(turn.question)]}, thread, durability="sync")
        return len(state["messages"]) - 1

    return keep


KEEPERS: dict[str, Callable[[str], Keeper]] = {
    "Agents SDK, SQLiteSession": agents_session,
    "LangGraph": langgraph,
    "LangGraph, DeltaChannel": lambda path: langgraph(path, with_deltas=True),
}


async def measure(keep: Keeper, turns: int) -> list[float]:
    cpu_ms = []
    for number, turn in zip(range(1, turns + 1), tool_turns(), strict=False):
        before = time.process_time()
        if (loaded := await keep(turn)) != 4 * number - 1:
            sys.exit(f"Turn {number} loaded {loaded} messages.")
        cpu_ms.append(1000 * (time.process_time() - before))
    return cpu_ms


if __name__ == "__main__":
    name, path, turns = sys.argv[1:]
    print(json.dumps(asyncio.run(measure(KEEPERS[name](path), int(turns)))))
