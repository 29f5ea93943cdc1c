"""The wires that the provider speaks."""

from collections.abc import Callable
from dataclasses import dataclass

from . import anthropic, anthropic_rules, chat, chat_rules, responses, responses_rules


@dataclass(frozen=True)
class Wire:
    name: str
    path: str
    answer: type  # offers body(), frames() and error_frame(failure)
    error_body: Callable

    def vendor(self, provider):
        """Whose rules and wordings apply. Only the chat wire has more than one vendor."""
        return provider.rules if self.name == "chat" else self.name


WIRES = (
    Wire("chat", "/v1/chat/completions", chat.Answer, chat.error_body),
    Wire("anthropic", "/v1/messages", anthropic.Answer, anthropic.error_body),
    Wire("responses", "/v1/responses", responses.Answer, chat.error_body),
)

RULES_BY_VENDOR = chat_rules.RULES | {"anthropic": anthropic_rules.RULES, "responses": responses_rules.RULES}
