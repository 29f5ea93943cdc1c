"""What Anthropic's Messages endpoint refuses."""

import re
from itertools import takewhile

from .images import images_are_within_limits
from .request import objects
from .rules import Refused, require, require_known_fields, require_unique, require_visible
from .thinking import Thought, as_blocks, prefix_hashes, thinking_is_enabled

MAX_CACHE_MARKERS = 4
MIN_BUDGET = 1024
MAX_STRICT_TOOLS = 20
MAX_OPTIONAL_PARAMETERS = 24
MAX_UNION_PARAMETERS = 16
OPENAI_FIELDS = {"presence_penalty", "frequency_penalty", "response_format", "parallel_tool_calls"}
SIGNATURE_FIELDS = {"thinking": "signature", "redacted_thinking": "data"}
THINKING_TYPES = tuple(SIGNATURE_FIELDS)
PER_TURN_BETA = "per-turn-control-2026-07-01"
BINDING_BETA = "thinking-binding-controls-2026-08-01"


def blocks_of(request, *types):
    """Each block of those types, with the index of its message and its path for an error."""
    for index, message in enumerate(request.messages):
        for position, block in enumerate(as_blocks(message["content"])):
            if block["type"] in types:
                yield index, f"messages.{index}.content.{position}", block


def is_result(block):
    return block["type"] == "tool_result"


def max_tokens_is_set(request, provider):
    limit = request.body.get("max_tokens")
    require(isinstance(limit, int) and limit > 0, "max_tokens: Field required")
    cap = provider.output_cap or limit
    require(
        limit <= cap, f"max_tokens: {limit} > {cap}, which is the maximum allowed number of output tokens"
    )


def fields_are_known(request, provider):
    unknown = OPENAI_FIELDS if provider.automatic_caching else OPENAI_FIELDS | {"cache_control"}
    require_known_fields(request.body, request.body.keys() - unknown, "body")


def thinking_suits_the_model(request, provider):
    kind = (request.body.get("thinking") or {}).get("type")
    if kind == "adaptive":
        require(kind in provider.thinking_types, "adaptive thinking is not supported on this model")
    elif kind == "disabled" and "between_tools" in provider.thinking_types:
        raise Refused(
            'To turn thinking off on this model, send "thinking": {"type": "between_tools"} instead of '
            '{"type": "disabled"}. The short updates it writes between tool calls come back as thinking blocks.'
        )
    elif kind:
        advice = 'Use "thinking.type.adaptive" and "output_config.effort" to control thinking behavior.'
        require(
            kind in provider.thinking_types,
            f'"thinking.type.{kind}" is not supported for this model. {advice}',
        )


def budget_suits_the_request(request, provider):
    if not thinking_is_enabled(request):
        return
    body = request.body
    budget = body["thinking"]["budget_tokens"]
    require(budget >= MIN_BUDGET, f"thinking.enabled.budget_tokens: Input should be at least {MIN_BUDGET}")
    require(budget < body["max_tokens"], "`max_tokens` must be greater than `thinking.budget_tokens`")
    require(body.get("temperature", 1) == 1, "`temperature` may only be set to 1 when thinking is enabled.")
    forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
    require(not forced, "Thinking may not be enabled when tool_choice forces tool use.")


def choice_suits_the_model(request, provider):
    if request.body.get("tool_choice", {}).get("type") not in ("any", "tool"):
        return
    require(provider.forces_tools, 'tool_choice: type "tool" and "any" are not supported for this model.')
    if provider.forces_tools == "without thinking":
        is_off = request.body.get("thinking") == {"type": "disabled"}
        require(is_off, "Thinking may not be enabled when tool_choice forces tool use.")


def schemas_are_plain_objects(request, provider):
    for index, tool in enumerate(request.body.get("tools") or ()):
        require(
            not tool.get("input_schema", {}).keys() & {"oneOf", "allOf", "anyOf"},
            f"tools.{index}.custom.input_schema: input_schema does not support oneOf, allOf, or anyOf "
            "at the top level",
        )


def parameters_in(schema):
    """The schema of each parameter at any depth, and whether it is required."""
    for name, parameter in schema.get("properties", {}).items():
        yield parameter, name in schema.get("required", ())
        yield from parameters_in(parameter.get("items", parameter))


def strict_tools_fit_a_grammar(request, provider):
    schemas = [tool["input_schema"] for tool in request.body.get("tools") or () if tool.get("strict")]
    require(len(schemas) <= MAX_STRICT_TOOLS, f"Too many strict tools ({len(schemas)}).")
    parameters = [each for schema in schemas for each in parameters_in(schema)]
    optional = sum(not is_required for _, is_required in parameters)
    require(
        optional <= MAX_OPTIONAL_PARAMETERS, f"Schemas contains too many optional parameters ({optional})"
    )
    unions = sum("anyOf" in each or isinstance(each.get("type"), list) for each, _ in parameters)
    require(
        unions <= MAX_UNION_PARAMETERS, f"Schemas contains too many parameters with union types ({unions})"
    )
    for parameter, _ in parameters:
        require("minimum" not in parameter, "For 'integer' type, property 'minimum' is not supported")


def errors_are_text(request, provider):
    for _, path, result in blocks_of(request, "tool_result"):
        is_text = all(block["type"] == "text" for block in as_blocks(result.get("content")))
        require(
            is_text or not result.get("is_error"),
            f"{path}.tool_result: all content must be type `text` if `is_error` is true",
        )


def roles_are_valid(request, provider):
    takes_system = PER_TURN_BETA in request.headers.get("anthropic-beta", "")
    for index, message in enumerate(request.messages):
        if takes_system and message["role"] == "system":
            continue
        require(message["role"] in ("user", "assistant"), f"messages: Unexpected role {message['role']!r}")
        require_known_fields(message, {"role", "content"}, f"messages.{index}")
    require(request.messages[0]["role"] == "user", "messages: first message must use the 'user' role")
    for index, path, block in blocks_of(request, "tool_use", *THINKING_TYPES):
        require(
            request.messages[index]["role"] == "assistant", f"{path}: `{block['type']}` in a user message"
        )


def no_text_is_blank(request, provider):
    if system := request.body.get("system"):
        require_visible(system, "system")
    for index, message in enumerate(request.messages):
        require_visible(message["content"], f"messages.{index}")
    for _, path, result in blocks_of(request, "tool_result"):
        require_visible(result.get("content"), path)


def calls_are_well_formed(request, provider):
    calls = list(blocks_of(request, "tool_use"))
    for _, path, call in calls:
        legal = re.fullmatch(r"[A-Za-z0-9_-]{1,64}", call["id"])
        require(legal, f"{path}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'")
        require(isinstance(call["input"], dict), f"{path}.tool_use.input: Input should be a valid dictionary")
    require_unique((call["id"] for _, _, call in calls), "`tool_use` ids must be unique")


def results_open_the_next_message(request, provider):
    called = set()
    for index, message in enumerate([*request.messages, {"role": "user", "content": []}]):
        blocks = as_blocks(message["content"])
        opening = takewhile(is_result, blocks) if message["role"] == "user" else ()
        missing = sorted(called - {block["tool_use_id"] for block in opening})
        require(
            not missing,
            f"messages.{index - 1}: `tool_use` ids were found without `tool_result` blocks "
            f"immediately after: {missing}",
        )
        answered = [block["tool_use_id"] for block in blocks if is_result(block)]
        require(
            called >= set(answered),
            f"messages.{index}: unexpected `tool_use_id` found in `tool_result` blocks",
        )
        require_unique(answered, f"messages.{index}: each tool_use must have a single result")
        called = {block["id"] for block in blocks if block["type"] == "tool_use"}


def cache_markers_are_few(request, provider):
    marked = objects([request.body.get("system"), request.body.get("tools"), request.messages])
    count = sum(bool(block.get("cache_control")) for block in marked)
    require(
        count <= MAX_CACHE_MARKERS,
        f"A maximum of {MAX_CACHE_MARKERS} blocks with cache_control may be provided. Found {count}.",
    )


def thought_of(block, provider):
    thought = provider.issued.get(block.get(SIGNATURE_FIELDS[block["type"]]))
    return thought if isinstance(thought, Thought) else None


def thinking_is_signed(request, provider):
    for _, path, block in blocks_of(request, *THINKING_TYPES):
        thought = thought_of(block, provider)
        genuine = thought and (thought.model, thought.text) == (request.model, block.get("thinking"))
        require(genuine, f"{path}: Invalid `{SIGNATURE_FIELDS[block['type']]}` in `{block['type']}` block")


def opted_out_of_binding(request):
    binding = (request.body.get("thinking") or {}).get("block_binding") or {}
    beta = BINDING_BETA in request.headers.get("anthropic-beta", "")
    return beta and binding.get("prefix_mismatch_behavior") == "drop_block"


def thinking_keeps_its_prefix(request, provider):
    if not provider.bind_prefix or opted_out_of_binding(request):
        return
    prefixes = prefix_hashes(request)
    for index, path, block in blocks_of(request, *THINKING_TYPES):
        require(
            thought_of(block, provider).prefix == prefixes[index],
            f"{path}: Invalid `signature` in `thinking` block. "
            "The block is bound to a different conversation.",
        )


def open_loop_begins_with_thinking(request, provider):
    if not thinking_is_enabled(request):
        return
    require(request.messages[-1]["role"] == "user", "The conversation must end with a user message.")
    contents = [as_blocks(message["content"]) for message in request.messages]
    # A loop is pairs of calls and results: walk back over them to its first assistant message.
    start = len(contents)
    while start > 1 and is_result(contents[start - 1][0]):
        start -= 2
    if start < len(contents):
        found = contents[start][0]["type"]
        require(
            found in THINKING_TYPES,
            f"messages.{start}.content.0.type: Expected `thinking` or `redacted_thinking`, "
            f"but found `{found}`.",
        )


RULES = (
    max_tokens_is_set,
    fields_are_known,
    thinking_suits_the_model,
    budget_suits_the_request,
    choice_suits_the_model,
    schemas_are_plain_objects,
    strict_tools_fit_a_grammar,
    errors_are_text,
    roles_are_valid,
    no_text_is_blank,
    calls_are_well_formed,
    results_open_the_next_message,
    cache_markers_are_few,
    images_are_within_limits,
    thinking_is_signed,
    thinking_keeps_its_prefix,
    open_loop_begins_with_thinking,
)
