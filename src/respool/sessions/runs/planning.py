"""Plan mode: what a planning run may do, and what its model is told."""

from respool.context.view import Context
from respool.history.approvals import Answer, Approval
from respool.history.entries import Message, UserMessage, text_of
from respool.history.parts import Text
from respool.history.runs import Notice
from respool.safe_json import parse_object
from respool.tools.reading import only_reads

# These follow the user's message. In the instructions, they would change the prefix that providers cache.
_ON = UserMessage(
    (
        Text(
            "Plan mode is on for this turn. Read and search, change nothing, and end with your plan. "
            "Calls that could change something are refused until the user accepts it."
        ),
    ),
    "developer",
)
_OFF = UserMessage((Text("Plan mode is off. You may make changes again."),), "developer")

_REFUSED = "Plan mode is on, and this call could change something. Put it in your plan instead."
_WHAT_RUNS = (
    "Only plain commands that read can run, such as ls, cat, grep, rg, find and git log: "
    "with no redirection or substitution, with patterns in quotes, and git without cd or -C."
)

CHANGED = Notice(
    "changed_while_planning",
    "Files changed during this planning run. If that was the agent, acting without asking, a rewind takes it back.",
)

# Agents ask about these since they look beyond the workspace. They change nothing.
_LOOKING = frozenset(
    ("Read", "Glob", "Grep", "WebFetch", "WebSearch", "external_directory", "read", "webfetch", "websearch")
)


def notes(earlier: Context, *, is_planning: bool) -> list[Message]:
    """What to tell the model behind a run's input."""
    if is_planning:
        return [_ON]
    return [_OFF] if _may_seem_on(earlier) else []


def refusal(approval: Approval) -> Answer | None:
    """None for a call that only reads, which the usual rules then decide on."""
    if approval.effect == "write":
        return Answer(False, _REFUSED)
    if approval.command is None:
        is_harmless = approval.effect == "read" or approval.tool in _LOOKING
        return None if is_harmless else Answer(False, _REFUSED)
    if (parse_object(approval.arguments) or {}).get("end_background"):
        return Answer(False, _REFUSED)
    return None if only_reads(approval.command) else Answer(False, f"{_REFUSED} {_WHAT_RUNS}")


def is_start(note: UserMessage) -> bool:
    return note.parts == _ON.parts


def is_refusal(reason: str) -> bool:
    return reason.startswith(_REFUSED)


def _may_seem_on(context: Context) -> bool:
    """By the last note, or else by a compaction that quotes one."""
    for message in reversed(context.messages[context.recent_from :]):
        if isinstance(message, UserMessage) and message.parts in (_ON.parts, _OFF.parts):
            return message.parts == _ON.parts
    return any(text_of(_ON) in text_of(each) for each in context.messages[: context.recent_from])
