"""What agents' requests to the user share: a tool's effect, and forms of several questions."""

from fnmatch import fnmatchcase

from respool.agents.external.recorder import Recorder
from respool.safe_json import JsonObject
from respool.tools.base import Effect

NOT_ANSWERED = "The user declined to answer."


def effect_of(tool: str, readers: tuple[str, ...], writers: tuple[str, ...]) -> Effect:
    if tool in readers:
        return "read"
    return "write" if tool in writers else "execute"


def fits_wildcard(pattern: str, text: str) -> bool:
    """Agents' rules know `*` and `?`. One that ends in ` *` also fits the words before that alone."""
    pattern = pattern.replace("[", "[[]")
    return fnmatchcase(text, pattern) or fnmatchcase(text, pattern.removesuffix(" *"))


def declined(question: str, reason: str) -> str:
    """What to tell a model, so that it does not take the reason for an answer."""
    return f"The user declined to answer: {question}\nThey said: {reason}"


async def ask_each(record: Recorder, native_id: str | None, questions: list[JsonObject]) -> list[str] | str:
    """The answers in order or, once the user declines one, what to tell the model."""
    answers = []
    for question in questions:
        options = question.get("options") or []
        notes = [f"- {each['label']}: {each['description']}" for each in options if each.get("description")]
        text = "\n".join([question["question"], *notes])
        answer = await record.ask(native_id, "question", text, tuple(each["label"] for each in options))
        if not answer.is_allowed:
            reason = answer.result
            return declined(question["question"], reason) if reason else NOT_ANSWERED
        answers.append(answer.result or "")
    return answers
