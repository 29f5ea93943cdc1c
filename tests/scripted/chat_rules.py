"""What each vendor's Chat Completions endpoint refuses."""

import re
from itertools import pairwise

from .request import SYSTEM_ROLES, objects
from .rules import Refused, is_json, require, require_known_fields, require_unique, require_visible

SKIP_SIGNATURE = "skip_thought_signature_validator"
OPENAI_FIELDS = {
    "system": {"role", "content", "name"},
    "developer": {"role", "content", "name"},
    "user": {"role", "content", "name"},
    "assistant": {"role", "content", "name", "refusal", "audio", "tool_calls"},
    "tool": {"role", "content", "tool_call_id"},
}


def with_role(request, role):
    return [message for message in request.messages if message["role"] == role]


def calls_of(message):
    return message.get("tool_calls") or []


def all_calls(request):
    return [call for message in request.messages for call in calls_of(message)]


def roles_are_known(request, provider):
    for message in request.messages:
        require(message["role"] in OPENAI_FIELDS, f"Invalid value for 'role': {message['role']!r}")


def messages_say_something(request, provider):
    for index, message in enumerate(request.messages):
        content = message.get("content")
        if message["role"] == "assistant" and not content:
            acted = calls_of(message) or message.get("refusal")
            require(acted, f"messages.{index}: an assistant message needs content or tool_calls")
        else:
            require_visible(content, f"messages.{index}")


def calls_are_well_formed(request, provider):
    for call in all_calls(request):
        require(call.get("type") == "function", "tool_calls: 'type' must be 'function'")
        require(call["function"]["name"], "tool_calls: 'name' must not be empty")
        require(isinstance(call["function"]["arguments"], str), "tool_calls: 'arguments' must be a string")


def calls_and_results_pair_up(request, provider):
    waiting = []  # not a set: some vendors repeat an id within one message
    for message in [*request.messages, {"role": "end"}]:
        if message["role"] == "tool":
            require(
                message.get("tool_call_id") in waiting,
                "messages with role 'tool' must be a response to a preceding message with 'tool_calls'",
            )
            waiting.remove(message.get("tool_call_id"))
        elif waiting:
            raise Refused(
                "An assistant message with 'tool_calls' must be followed by tool messages "
                f"responding to each 'tool_call_id'. Missing: {waiting}"
            )
        else:
            waiting = [call.get("id") for call in calls_of(message)]


def ids_are_present(request, provider):
    require(all(call.get("id") for call in all_calls(request)), "tool_calls: 'id' is required")


def ids_are_unique(request, provider):
    require_unique((call["id"] for call in all_calls(request)), "Duplicate value for 'tool_call_id'")


def ids_are_short(request, provider):
    for call in all_calls(request):
        require(len(call["id"]) <= 40, f"Tool call id {call['id']}: string too long, maximum length 40")


def ids_are_nine_alphanumerics(request, provider):
    for call in all_calls(request):
        require(
            re.fullmatch(r"[A-Za-z0-9]{9}", call["id"]),
            f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9.",
        )


def call_lists_are_not_empty(request, provider):
    for message in request.messages:
        require(message.get("tool_calls") != [], "Invalid 'tool_calls': empty array")


def only_users_send_images(request, provider):
    others = [message for message in request.messages if message["role"] != "user"]
    for part in objects(others):
        require(part.get("type") != "image_url", "Image URLs are only allowed for messages with role 'user'")


def fields_are_known(request, provider):
    for index, message in enumerate(request.messages):
        require_known_fields(message, OPENAI_FIELDS[message["role"]], f"messages.{index}")
        for call in calls_of(message):
            require_known_fields(call, {"id", "type", "function"}, f"messages.{index}.tool_calls")


def reasoning_comes_back(request, provider):
    has_tools = request.body.get("tools")
    for message in with_role(request, "assistant") if has_tools else filter(calls_of, request.messages):
        require(
            isinstance(message.get("reasoning_content"), str),
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        )


def arguments_are_json(request, provider):
    for call in all_calls(request):
        require(is_json(call["function"]["arguments"]), "tool_calls: 'arguments' must be valid JSON")


def no_user_straight_after_tool(request, provider):
    roles = [message["role"] for message in request.messages]
    require(("tool", "user") not in pairwise(roles), "Unexpected role 'user' after role 'tool'")


def ends_with_user_or_tool(request, provider):
    role = request.messages[-1]["role"]
    require(role in ("user", "tool"), f"Expected last role User or Tool but got {role}")


def starts_with_user(request, provider):
    roles = [message["role"] for message in request.messages if message["role"] not in SYSTEM_ROLES]
    require(roles[:1] == ["user"], "Please ensure that the conversation starts with a user turn.")


def each_step_is_signed(request, provider):
    for message in filter(calls_of, request.messages):
        first = calls_of(message)[0]
        signature = first.get("extra_content", {}).get("google", {}).get("thought_signature")
        require(signature, "Function call is missing a thought_signature in functionCall parts.")
        genuine = provider.issued.get(signature) == (request.model, first["function"]["name"])
        require(genuine or signature == SKIP_SIGNATURE, "Corrupted thought signature.")


def one_system_message_first(request, provider):
    later = [message["role"] for message in request.messages[1:]]
    require("system" not in later, "System message must be at the beginning.")


def no_developer_role(request, provider):
    require(not with_role(request, "developer"), "Unexpected message role: developer")


def assistant_content_is_a_string(request, provider):
    for message in with_role(request, "assistant"):
        require(isinstance(message.get("content"), str), "Assistant 'content' must be a string")


def no_empty_text_beside_calls(request, provider):
    for message in with_role(request, "assistant"):
        require(message.get("content") not in ("", []), "Invalid request: text content is empty")


EVERY_VENDOR = (roles_are_known, messages_say_something, calls_are_well_formed, calls_and_results_pair_up)
HOSTED = (*EVERY_VENDOR, ids_are_present, call_lists_are_not_empty, only_users_send_images)
LOCAL = (*EVERY_VENDOR, one_system_message_first, no_developer_role, assistant_content_is_a_string)

RULES = {
    "openai": (*HOSTED, ids_are_unique, ids_are_short, fields_are_known),
    "deepseek": (*HOSTED, ids_are_unique, reasoning_comes_back, arguments_are_json),
    "mistral": (
        *HOSTED,
        ids_are_unique,
        ids_are_nine_alphanumerics,
        no_user_straight_after_tool,
        ends_with_user_or_tool,
    ),
    "gemini": (*HOSTED, starts_with_user, each_step_is_signed),
    "kimi": (*HOSTED, no_empty_text_beside_calls),
    "local": LOCAL,
    "ollama": LOCAL,
}
