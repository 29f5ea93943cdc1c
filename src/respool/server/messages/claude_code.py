"""How Claude Code says whose conversation a request belongs to."""

from starlette.requests import HTTPConnection

from respool.safe_json import as_text, parse_object
from respool.server.http.histories import session_name


def conversation_name(request: HTTPConnection) -> str | None:
    """Its side tasks go on from the conversation, and without a name each would split that. A sub-agent has its own."""
    session, agent = (session_name(request, f"X-Claude-Code-{kind}-Id") for kind in ("Session", "Agent"))
    return session and "/".join(filter(None, ["claude-code", session, agent]))


def end_user(user_id: str | None) -> str | None:
    """Its `user_id` is JSON that also says how it was started, which changes as a conversation is resumed."""
    fields = parse_object(user_id or "") or {}
    if "device_id" not in fields or "cc_entrypoint" not in fields:
        return user_id
    return f"{as_text(fields['device_id'])} {as_text(fields.get('account_uuid'))}"
