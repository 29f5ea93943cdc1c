"""Turns with tools through every door, while the first route fails in one way: `python -m tests.faults.outages`."""

import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path

from tests.doors.clients import CLIENTS
from tests.scripted import Call, Failure, Provider, Reply
from tests.support.helpers import WEATHER
from tests.support.native import Session
from tests.support.server import ThreadServer

# How the first route fails, its wire, and the wire of the second.
WAYS = {
    "refused": (None, "chat", "anthropic"),
    "429": (Failure(429), "anthropic", "responses"),
    "500": (Failure(500), "responses", "chat"),
    "402": (Failure(402), "chat", "responses"),
    "error inside a 200": (Reply("x", usage=False, error_after=(0, Failure(500))), "anthropic", "chat"),
    "silence": (Reply("x", usage=False, stall_after=0), "responses", "anthropic"),
}
TURNS_A_SESSION = 10


def resend(door, server, turns):
    client = CLIENTS[door](server)
    client.has_tools = True
    for turn in range(turns):
        asked = client.say(f"Turn {turn}", stream=bool(turn % 2))
        assert client.answer(asked, "Sunny.", stream=bool(turn % 2)).text


def chain(server, turns):
    last = None
    for turn in range(turns):
        asked = server.ask(f"Turn {turn}", last, tools=[WEATHER], stream=bool(turn % 2))
        last = server.ask(asked.outputs("Sunny."), asked, tools=[WEATHER], stream=bool(turn % 2))
        assert (last["status"], last["model"]) == ("completed", "second/model")


def native(server, turns):
    session = Session.create(server)
    for turn in range(turns):
        run = session.do("/runs", input=f"Turn {turn}", wait=True)
        assert (run["status"], run["model"]) == ("completed", "second/model")


USERS = [*(partial(resend, door) for door in CLIENTS), chain, native]


def answer(numbers, request):
    """A call to each question, and an answer to each result."""
    if b"Turn " not in request.raw[request.raw.rfind(b"paris") :] and b"paris" in request.raw:
        return Reply(f"answer {next(numbers)}")
    name, field = ("history_search", "query") if b"history_search" in request.raw else ("weather", "city")
    return Reply(calls=[Call(name, {field: "paris"})])


def attempts_at(server, model):
    lines = server.http.get("/metrics").text.splitlines()
    start = f'respool_model_attempts_total{{model="{model}"'
    return sum(round(float(line.split()[-1])) for line in lines if line.startswith(start))


def survive(way, turns, folder, **settings):
    """The attempts at the dead route and the calls of the second. Raises unless all turns complete, billed once."""
    failure, first_wire, second_wire = WAYS[way]
    with ExitStack() as stack:
        first, second = stack.enter_context(Provider()), stack.enter_context(Provider())
        first.respond, second.respond = lambda request: failure, partial(answer, count())
        closed = stack.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        settings |= {
            "upstream": first.url if failure else f"http://127.0.0.1:{closed.getsockname()[1]}/v1",
            "wire": first_wire,
            "model": "scripted",
            "providers": {"second": {"url": second.url, "wire": second_wire}},
            "models": {"scripted": {"fallbacks": ["second/model"]}},
        }
        server = stack.enter_context(ThreadServer(folder, stall_seconds=2, **settings))
        length = min(turns // len(USERS), TURNS_A_SESSION)
        with ThreadPoolExecutor(len(USERS)) as pool:
            list(pool.map(lambda use: use(server, length), USERS * (turns // length // len(USERS))))
        assert not any(request.refused for request in second.requests)
        total, billed = server.usage(), first.billed + second.billed
        total["calls"] -= total["calls_without_usage"]  # what the first route took, and broke off
        assert {name: total[name] for name in vars(billed)} == vars(billed), (total, billed)
        groups = {each["model"]: each for each in server.get("/api/usage", group_by="model")["groups"]}
        assert groups["second/model"]["calls"] == len(second.requests) == 2 * turns
        return attempts_at(server, "scripted"), len(second.requests)


if __name__ == "__main__":
    for way in WAYS:
        with tempfile.TemporaryDirectory() as folder:
            dead, live = survive(way, 1000, Path(folder))
        print(f"{way}: {live} calls of the second route, {dead} of the first ({dead / (dead + live):.2%})")
