"""What OpenAI's Responses endpoint refuses."""

from itertools import pairwise

from .request import texts
from .responses import Reasoning
from .rules import require, require_unique, require_visible

MAX_CALL_ID = 64
CHAT_FIELDS = ("presence_penalty", "frequency_penalty", "response_format", "reasoning_effort")
PART_TYPES = {"assistant": ("output_text", "refusal")} | dict.fromkeys(
    ("user", "system", "developer"), ("input_text", "input_image", "input_file")
)


def type_of(item):
    return item.get("type", "message")


def is_from_model(item):
    kind = type_of(item)
    return item.get("role") == "assistant" if kind == "message" else kind != "function_call_output"


def items_of(request, kind):
    return [item for item in request.messages if type_of(item) == kind]


def issued_reasoning(provider):
    return {token: subject for token, subject in provider.issued.items() if isinstance(subject, Reasoning)}


def no_chat_fields(request, provider):
    for name in CHAT_FIELDS:
        require(name not in request.body, f"Unknown parameter: '{name}'.")


def parts_suit_their_role(request, provider):
    for message in items_of(request, "message"):
        require(message["role"] in PART_TYPES, f"Invalid value for 'role': {message['role']!r}")
        supported = PART_TYPES[message["role"]]
        for part in message["content"] if isinstance(message["content"], list) else ():
            require(part["type"] in supported, f"Invalid value: {part['type']!r}. Supported: {supported}")


def no_text_is_blank(request, provider):
    for message in items_of(request, "message"):
        require_visible(message["content"], "input.content")
    for result in items_of(request, "function_call_output"):
        require_visible(result["output"], "input.output")


def calls_and_outputs_pair_up(request, provider):
    waiting = set()
    for item in request.messages:
        if type_of(item) == "function_call":
            waiting.add(item["call_id"])
        elif type_of(item) == "function_call_output":
            call_id = item["call_id"]
            require(
                call_id in waiting, f"No tool call found for function call output with call_id {call_id}."
            )
            waiting.remove(call_id)
    require(not waiting, f"No tool output found for function call {', '.join(sorted(waiting))}.")


def calls_are_well_formed(request, provider):
    calls = items_of(request, "function_call")
    for call in calls:
        require(call["call_id"], "Invalid 'call_id': empty string")
        require(
            len(call["call_id"]) <= MAX_CALL_ID, f"Invalid 'call_id': string too long, maximum {MAX_CALL_ID}"
        )
        require(call.get("id", "fc").startswith("fc"), "Invalid 'id': Expected an ID that begins with 'fc'.")
        require(isinstance(call["arguments"], str), "Invalid type for 'arguments': expected a string")
    require_unique((call["call_id"] for call in calls), "Duplicate value for 'call_id'")


def statuses_suit_the_server(request, provider):
    for call in items_of(request, "function_call"):
        if provider.statuses == "required":
            require("status" in call, "Missing required parameter: 'input[1].status'.")
        if provider.statuses == "refused":
            require("status" not in call, "Unknown parameter: 'input[1].status'.")


def json_mode_is_asked_for_in_the_input(request, provider):
    if (request.body.get("text") or {}).get("format") == {"type": "json_object"}:
        require(
            "json" in " ".join(texts(request.messages)).lower(),
            "Response input messages must contain the word 'json' in some form to use 'text.format' of type "
            "'json_object'.",
        )


def item_ids_are_unique(request, provider):
    require_unique((item["id"] for item in request.messages if "id" in item), "Duplicate item found with id")


def reasoning_has_the_right_fields(request, provider):
    for item in items_of(request, "reasoning"):
        require(isinstance(item.get("summary"), list), "Missing required parameter: 'input.summary'.")
        if provider.reasoning_ids == "required":
            require("id" in item, "Missing required parameter: 'input.id'.")
        if provider.reasoning_ids == "refused":
            require("id" not in item, f"Item with id '{item.get('id')}' not found.", status=404)


def reasoning_is_unchanged(request, provider):
    issued = issued_reasoning(provider)
    stored_ids = {reasoning.id for reasoning in issued.values()} if request.body.get("store", True) else ()
    for item in items_of(request, "reasoning"):
        if item.get("encrypted_content") is None:
            require(item.get("id") in stored_ids, f"Item with id '{item.get('id')}' not found.", status=404)
            continue
        origin = issued.get(item["encrypted_content"])
        require(
            origin and origin.model == request.model and item.get("id", origin.id) == origin.id,
            "The encrypted content could not be verified.",
            code="invalid_encrypted_content",
        )


def reasoning_has_its_following_item(request, provider):
    for item, following in pairwise([*request.messages, {}]):
        if type_of(item) == "reasoning":
            require(
                is_from_model(following),
                f"Item '{item.get('id')}' of type 'reasoning' was provided without its required "
                "following item.",
            )


def identified_calls_have_their_reasoning(request, provider):
    replayed = {
        item.get(key) for item in items_of(request, "reasoning") for key in ("id", "encrypted_content")
    }
    call_item_ids = {call.get("id") for call in items_of(request, "function_call")}
    for token, reasoning in issued_reasoning(provider).items():
        for call_item_id in call_item_ids.intersection(reasoning.call_item_ids):
            require(
                token in replayed or reasoning.id in replayed,
                f"Item '{call_item_id}' of type 'function_call' was provided without its required "
                f"'reasoning' item: '{reasoning.id}'.",
            )


RULES = (
    no_chat_fields,
    parts_suit_their_role,
    no_text_is_blank,
    json_mode_is_asked_for_in_the_input,
    statuses_suit_the_server,
    item_ids_are_unique,
    calls_are_well_formed,
    calls_and_outputs_pair_up,
    reasoning_has_the_right_fields,
    reasoning_is_unchanged,
    reasoning_has_its_following_item,
    identified_calls_have_their_reasoning,
)
