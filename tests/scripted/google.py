"""As much of Google's generateContent wire as Gemini CLI needs."""

from .frames import data_frame
from .rules import require

FINISHES = {"stop": "STOP", "tool_calls": "STOP", "length": "MAX_TOKENS"}


def error_body(failure):
    return {"error": {"code": failure.status, "message": failure.message}}


def calls_are_answered(request, provider):
    waiting = 0
    for content in [*request.body["contents"], {"parts": []}]:
        answers = sum("functionResponse" in part for part in content["parts"])
        require(answers == waiting, "Each function call needs its response in the next turn.")
        waiting = sum("functionCall" in part for part in content["parts"])


RULES = (calls_are_answered,)


class Answer:
    """One reply, as a plain body or as a stream."""

    def __init__(self, reply, usage, request, provider):
        self.reply, self.usage, self.request = reply, usage, request
        self.parts = [
            *({"text": piece, "thought": True} for piece in reply.pieces(reply.reasoning_text or "")),
            *({"text": piece} for piece in reply.pieces(reply.text)),
            *({"functionCall": {"name": call.name, "args": call.arguments}} for call in reply.calls),
        ]

    def body(self):
        return self._last(self.parts)

    def frames(self):
        for part in self.parts:
            yield data_frame({"candidates": [_candidate([part])]}, is_delta=True)
        yield data_frame(self._last([]), usage=self.usage)

    def error_frame(self, failure):
        return data_frame(error_body(failure))

    def _last(self, parts):
        last = {"candidates": [_candidate(parts) | {"finishReason": FINISHES[self.reply.finish_reason]}]}
        return last | ({"usageMetadata": _counts(self.usage)} if self.usage else {})


def _candidate(parts):
    return {"content": {"role": "model", "parts": parts}}


def _counts(usage):
    return {
        "promptTokenCount": usage.prompt_tokens,
        "cachedContentTokenCount": usage.cache_read_tokens,
        "candidatesTokenCount": usage.output_tokens,
        "totalTokenCount": usage.prompt_tokens + usage.output_tokens,
    }
