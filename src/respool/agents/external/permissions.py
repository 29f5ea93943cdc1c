"""Forms of several questions, as Claude Code and OpenCode put them."""

from respool.agents.external.recorder import Recorder
from respool.safe_json import JsonObject


async def ask_each(record: Recorder, native_id: str | None, questions: list[JsonObject]) -> list[str] | str:
    """The answers in order or, once the user declines one, their reason."""
    answers = []
    for question in questions:
        options = question.get("options") or []
        notes = [f"- {each['label']}: {each['description']}" for each in options if each.get("description")]
        text = "\n".join([question["question"], *notes])
        answer = await record.ask(native_id, "question", text, tuple(each["label"] for each in options))
        if not answer.is_allowed:
            return answer.result or "The user declined to answer."
        answers.append(answer.result or "")
    return answers
