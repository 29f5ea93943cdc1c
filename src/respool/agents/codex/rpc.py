"""Calls to Codex's app server."""

from respool.agents.external.channel import Channel
from respool.agents.external.driver import AgentError, ConversationLost
from respool.safe_json import JsonObject, as_object, as_text
from respool.text import clean

_LOST = ("no rollout found", "turn not found", "thread not found", "missing source rollout")


async def call(channel: Channel, method: str, **params: object) -> JsonObject:
    given = {name: value for name, value in params.items() if value is not None}
    reply = await channel.request({"method": method, "params": given})
    if "error" in reply:
        reason = clean(as_text(as_object(reply["error"]).get("message")))
        if any(sign in reason for sign in _LOST):
            raise ConversationLost(f"Codex no longer has this conversation: {reason}.")
        raise AgentError(f"Codex refused `{method}`: {reason}")
    return as_object(reply.get("result"))
