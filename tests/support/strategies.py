"""Hypothesis strategies for everything that can be stored."""

from hypothesis import strategies as st

from respool.history.entries import (
    AssistantMessage,
    Carried,
    Compaction,
    Mask,
    Outcome,
    Sample,
    Stop,
    Tombstone,
    ToolResult,
    UserMessage,
)
from respool.history.entries import RemovedItem as Removed
from respool.history.parts import Alias, Blob, File, Image, Reasoning, Refusal, Text, ToolCall
from respool.text import clean

texts = st.text(st.characters(), max_size=30).map(clean) | st.sampled_from(
    ["", " \n", "\u200b", "\u2028", "long " * 200]
)
optional_texts = st.none() | texts
json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=4,
)
extras = st.none() | st.dictionaries(texts, json_values, max_size=3)


def tuples(elements):
    return st.lists(elements, max_size=3).map(tuple)


images = st.builds(Image, st.binary(max_size=300).map(Blob.of), st.just("image/png")) | st.builds(
    Image, url=texts, detail=st.sampled_from([None, "low"])
)
files = st.builds(File, texts, st.binary(max_size=300).map(Blob.of), st.just("application/pdf"))
aliases = st.none() | st.builds(Alias, st.sampled_from(["function", "custom", "mcp"]), texts, optional_texts)
input_parts = tuples(st.builds(Text, texts) | images | files)
output_parts = tuples(
    st.builds(Text, texts, optional_texts, extras)
    | st.builds(Refusal, texts, optional_texts)
    | st.builds(Reasoning, texts, optional_texts, extras)
    | st.builds(ToolCall, texts, texts, texts, optional_texts, st.booleans(), optional_texts, extras, aliases)
)

counts = st.integers(0, 2**53)
samples = st.none() | st.builds(Sample, counts, counts)
blobs = st.binary(max_size=300).map(Blob.of)

BODIES = {
    Compaction: st.builds(
        Compaction,
        st.sampled_from(["manual", "threshold", "overflow"]),
        st.sampled_from(["summary", "cut"]),
        counts,
        st.none() | counts,
        texts,
        tuples(counts),
        tuples(st.builds(Carried, counts, st.none() | counts, st.booleans())),
        tuples(texts),
        samples,
        counts,
        counts,
    ),
    Mask: st.builds(Mask, tuples(counts), tuples(texts), st.booleans()),
    Tombstone: st.builds(Tombstone, tuples(st.builds(Removed, counts, texts))),
    UserMessage: st.builds(
        UserMessage, input_parts, st.sampled_from(["user", "developer", "system"]), optional_texts
    ),
    AssistantMessage: st.builds(
        AssistantMessage, output_parts, optional_texts, st.sampled_from(Stop), extras, samples
    ),
    ToolResult: st.builds(
        ToolResult, texts, input_parts, st.sampled_from(Outcome), optional_texts, st.none() | blobs
    ),
}
