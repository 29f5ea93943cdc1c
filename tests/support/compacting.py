"""A small window, a scripted summariser, and chains that fill the window."""

from random import Random

from respool.context.budget import Budget, Meter
from respool.context.summary import INSTRUCTIONS
from respool.history.entries import Entry
from tests.scripted import Reply
from tests.scripted.prose import prose

WINDOW = 8000
SUMMARY = "Goal: the scripted summary."


def is_summary(request):
    return INSTRUCTIONS in request.system


def summaries(provider):
    return [request for request in provider.requests if is_summary(request)]


def turns(provider):
    return [request for request in provider.requests if not is_summary(request)]


def refusals(provider):
    return [request.refused for request in provider.requests if request.refused]


def answer_with(provider, turn=None, summary=None):
    turn, summary = turn or Reply("ok"), summary or Reply(SUMMARY)
    provider.respond = lambda request: summary if is_summary(request) else turn


def say(turn, size=1000):
    return f"Turn {turn}: {prose(Random(turn), size)}"


def chain(server, count, last=None, *, start=0, size=1000, **settings):
    for turn in range(start, start + count):
        last = server.ask(say(turn, size), last, **settings)
        assert last["status"] == "completed", last["error"]
    return last


def fill(server, **settings):
    """A chain that the next turn of `say` will take over the threshold."""
    last = None
    for turn in range(1000):
        last = server.ask(say(turn), last, **settings)
        context = server.get(f"/api/sessions/{last.session}/context")
        if context["tokens"] + 240 > context["compacts_at"]:
            return last
    raise AssertionError("the window never filled")


def extends(later, earlier):
    return later.raw.startswith(earlier.raw.removesuffix(b"]}"))


def grown(context, messages):
    """`context` once `messages` are committed behind it."""
    numbered = enumerate(messages, (context.tip_id or 0) + 1)
    return context.extended(Entry(entry_id, None, None, 0, message) for entry_id, message in numbered)


def meter_of(context, window=WINDOW):
    return Meter(context, Budget(window, 0, 0, None, threshold=0.85, target=0.4))
