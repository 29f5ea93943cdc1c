"""Codex's items that are tool calls, as calls and results."""

import json
import shlex
from contextlib import suppress

from respool.agents.external.images import blocks_of
from respool.history.parts import Image
from respool.safe_json import JsonObject, as_object, as_objects, as_text

GATED = ("commandExecution", "fileChange")

ABOUT_CHILDREN = ("collabAgentToolCall", "subAgentActivity")
_SHELLS = ("/sh", "/bash", "/zsh")
_BOOKKEEPING = ("id", "type", "status", "startedAtMs", "completedAtMs", "durationMs")
# Their calls have no result but their status, so all that they hold is shown as arguments.
_PLAIN = {
    "webSearch": "web_search",
    "imageView": "view_image",
    "imageGeneration": "generate_image",
    "sleep": "sleep",
    "subAgentActivity": "child_agent",
}


def call_of(item: JsonObject) -> tuple[str, JsonObject] | None:
    """Its name and arguments. None if the item is no call."""
    match kind := item.get("type"):
        case "commandExecution":
            command = script_of(as_text(item.get("command")))
            return "exec_command", {"command": command, "cwd": item.get("cwd")}
        case "fileChange":
            return "apply_patch", {"changes": item.get("changes")}
        case "mcpToolCall":
            return f"mcp__{item.get('server')}__{item.get('tool')}", as_object(item.get("arguments"))
        case "collabAgentToolCall":
            arguments = {"prompt": item.get("prompt"), "agents": item.get("receiverThreadIds")}
            return as_text(item.get("tool")), arguments
        case str() if kind in _PLAIN:
            arguments = {name: value for name, value in item.items() if value and name not in _BOOKKEEPING}
            return _PLAIN[kind], arguments
    return None


async def result_of(item: JsonObject) -> list[str | Image]:
    match item.get("type"):
        case "commandExecution":
            ending = [f"[Exit code {item['exitCode']}]"] if item.get("exitCode") else []
            return [*filter(None, [as_text(item.get("aggregatedOutput"))]), *ending]
        case "mcpToolCall" if item.get("error"):
            return [as_text(as_object(item["error"]).get("message"))]
        case "mcpToolCall":
            return await blocks_of(as_objects(as_object(item.get("result")).get("content")))
        case "collabAgentToolCall":
            return [json.dumps(item.get("agentsStates"), ensure_ascii=False)]
    return [as_text(item.get("status")) or "completed"]


def script_of(command: str) -> str:
    """What the model wrote, without the shell that Codex wraps it in. Approval rules go by that."""
    with suppress(ValueError):
        match shlex.split(command):
            case [shell, "-lc" | "-c", script] if shell.startswith("/") and shell.endswith(_SHELLS):
                return script
    return command
