"""Whatever a session has been through, its next request is valid, and a kept prefix does not change it."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from respool.context.plan import plan_mask, plan_split
from respool.context.view import Context
from respool.history import pairing
from respool.history.entries import (
    AssistantMessage,
    Compaction,
    Entry,
    Outcome,
    Stop,
    ToolResult,
    UserMessage,
)
from respool.history.parts import Blob, Image, Reasoning, Refusal, Text, ToolCall
from respool.models.dialects import DIALECTS, Dialect
from respool.models.request import Options, Prefix, Request, Setup, ToolSpec
from tests.scripted import AUTO, Call, Reply
from tests.support.compacting import grown, meter_of
from tests.support.helpers import png
from tests.support.strategies import texts, tuples
from tests.wires.bench import Bench

TARGETS = {
    **{name: ("chat", DIALECTS[name], {"rules": name}) for name in ("deepseek", "mistral", "gemini")},
    # It refuses fields that the script makes it send, so this is its dialect after that lesson.
    "openai": ("chat", replace(DIALECTS["openai"], takes_extras_back=False), {"rules": "openai"}),
    "kimi": ("chat", Dialect(takes_empty_content=False), {"rules": "kimi"}),
    "llama.cpp": ("chat", DIALECTS["llama.cpp"], {"rules": "local"}),
    "ollama": ("chat", Dialect(), {"rules": "ollama"}),
    "anthropic": ("anthropic", Dialect(), {"bind_prefix": True}),
    "older anthropic": (
        "anthropic",
        Dialect(thinks_on_a_budget=True, caches_automatically=False),
        {"bind_prefix": True, "thinking_types": ["enabled"], "automatic_caching": False},
    ),
    "responses with ids": ("responses", Dialect(), {"reasoning_ids": "required"}),
    "responses without": ("responses", Dialect(has_refused_item_ids=True), {"reasoning_ids": "refused"}),
}

ids = st.sampled_from(["call_1", "abcdefghi", "f:0", "a.b", "é", "x" * 70])
arguments = st.sampled_from(
    ["{}", '{"a": 1}', '{"p":', "[]", "", " ", '{"a":"\\u0000\\ud800"}', '{"a":1e999}']
)
names = st.sampled_from(["weather", "a.b c", ""])
images = st.sampled_from([Image(Blob.of(png()), "image/png"), Image(url="https://example.com/a.png")])
input_parts = tuples(st.builds(Text, texts) | images)
inputs = st.builds(UserMessage, input_parts, st.sampled_from(["user", "developer", "system"]))

# What another wire stored means nothing here, and would be refused if it leaked.
extras = st.sampled_from(
    [None, {"id": "rs_1", "type": "reasoning", "encrypted_content": "x", "signature": "x"}]
)
foreign_steps = st.builds(
    AssistantMessage,
    st.lists(
        st.builds(Text, texts, extra=extras)
        | st.builds(Refusal, texts)
        | st.builds(Reasoning, texts, extra=extras)
        | st.builds(ToolCall, ids, names, arguments, st.none() | ids, st.booleans(), extra=extras),
        max_size=4,
        unique_by=lambda part: getattr(part, "call_id", None) or object(),
    ).map(tuple),
    st.sampled_from([None, "chat:another"]),
    st.sampled_from(Stop),
    extras,
)
# The target's own steps are read from its stream, which may be stopped at any frame, so their signatures are real.
own_steps = st.tuples(
    st.builds(
        Reply,
        texts,
        st.lists(
            st.builds(Call, st.just("weather"), arguments, st.sampled_from([AUTO, None]) | ids), max_size=2
        ),
        reasoning=st.none() | texts,
        redacted_thinking=st.booleans(),
        finish=st.sampled_from([None, "length"]),
    ),
    st.none() | st.integers(0, 16),
)
setups = st.builds(
    Setup,
    st.sampled_from([None, " ", "Be brief."]),
    st.sampled_from([(), (ToolSpec("weather"),)]),
    st.builds(Options, effort=st.sampled_from(["high", None])),
)
results = st.lists(st.tuples(input_parts, st.sampled_from(Outcome)), max_size=2)
events = st.lists(st.tuples(inputs | foreign_steps | own_steps | setups, results), max_size=8)


def answered(step, results):
    """The step and a result for each call: those that are given, and then those that pairing adds."""
    made = [ToolResult(call.call_id, *result) for call, result in zip(step.calls, results, strict=False)]
    *paired, _ = pairing.pair((), [step, *made, UserMessage(())])
    return tuple(paired)


def check(bench, request):
    assert bench.send(request).raw == bench.encode(replace(request, prefix=Prefix()))


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
@settings(max_examples=60)
@given(setups, events)
def test_any_history_gives_a_valid_request(target, setup, events):
    wire, dialect, rules = TARGETS[target]
    bench, request = Bench(wire, dialect, **rules), Request(setup, ())
    earlier = []
    for event, results in events:
        earlier.append(request.messages)
        match event:
            case Setup():
                request.setup = event
            case UserMessage():
                request.messages += (event,)
            case AssistantMessage():
                request.messages += answered(event, results)
            case reply, stop_at:
                request.messages += answered(bench.ask(request, reply, stop_at), results)
        check(bench, request)
    for rewound in earlier:
        check(bench, replace(request, messages=rewound))
        check(bench, replace(request, messages=(*rewound, UserMessage((Text("Instead:"),)))))


def edited(context, trigger, window):
    """`context` after the edit that the ladder plans for a window of that size."""
    meter, edit_id = meter_of(context, window), context.tip_id + 1
    if mask := plan_mask(meter, ()):
        return context.extended([Entry(edit_id, None, None, 0, mask)])
    split = plan_split(meter, trigger)
    if split is None or split.keep_from == context.recent_from:
        return context
    opening = {item.entry_id: item.message for item in context.items[: context.instruction_count]}
    through_id = context.items[split.keep_from - 1].entry_id
    compaction = Compaction(trigger, "cut", through_id, instruction_ids=tuple(opening))
    return context.compacted(edit_id, compaction, opening)


long_results = st.lists(st.just(((Text("output " * 60),), Outcome.OK)), max_size=2)
edits = st.tuples(st.sampled_from(["manual", "threshold", "overflow"]), st.sampled_from([60, 300, 900]))


@pytest.mark.parametrize("target", ["mistral", "gemini", "llama.cpp", "anthropic", "responses with ids"])
@settings(max_examples=30)
@given(setups, st.lists(st.tuples(inputs | own_steps, long_results, edits), min_size=3, max_size=8))
def test_any_history_gives_a_valid_request_after_any_mask_or_compaction(target, setup, events):
    wire, dialect, rules = TARGETS[target]
    bench, request, context = Bench(wire, dialect, **rules), Request(setup, ()), Context()
    for event, results, edit in events:
        is_input = isinstance(event, UserMessage)
        context = grown(context, [event] if is_input else answered(bench.ask(request, *event), results))
        context = edited(context, *edit)
        request.messages, request.revision = context.messages, context.revision
        check(bench, request)
