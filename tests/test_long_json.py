"""JSON that is read and written in steps is the same as JSON that is read and written at once."""

import base64
import json
from unittest.mock import patch

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from respool import long_json, safe_json
from respool.history import entries
from respool.history.entries import UserMessage
from respool.history.parts import Text
from tests.support.strategies import BODIES

AWKWARD = ["a", " ", '"', "\\", "\\u", "d83d", "\n", "é", "€", "😀"]
UNSTORABLE = ["\0", "\ud83d", "\ude00"]


def values(characters):
    texts = st.lists(st.sampled_from(characters), max_size=40).map("".join)
    return st.recursive(
        texts | st.integers(-9, 9) | st.none(),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
        max_leaves=6,
    )


@pytest.fixture(autouse=True, scope="module")
def short_steps():
    with (
        patch.multiple(long_json, LONG_BYTES=0, SLICE=24, _LONG_STRING_BYTES=8),
        patch("respool.text.SLICE", 24),
    ):
        yield


@given(values(AWKWARD + UNSTORABLE))
def test_escapes_are_read_and_cleaned_wherever_a_step_ends(value):
    raw = json.dumps(value).encode()
    assert long_json.loads(raw) == safe_json.loads(raw)


@given(values(AWKWARD))
def test_what_is_written_is_what_orjson_writes_and_is_read_back(value):
    raw = long_json.dumps(value)
    assert (raw, long_json.loads(raw), long_json.loads_own(raw)) == (orjson.dumps(value), value, value)
    in_order = b"".join(long_json.pieces(value, sorts_keys=True))
    assert in_order == orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


@given(st.binary(max_size=100))
def test_bytes_are_written_in_base64(data):
    value, expected = [long_json.Base64(data, 'a",')], ['a",' + base64.b64encode(data).decode()]
    assert long_json.dumps(value) == long_json.dumps_at_once(value) == orjson.dumps(expected)


@given(st.one_of(*BODIES.values()))
def test_an_entry_is_stored_alike_in_steps_and_at_once(body):
    in_steps = entries.encode(body)
    assert repr(entries.decode(in_steps)) == repr(body)
    with patch.object(long_json, "LONG_BYTES", 2**30):
        assert json.loads(in_steps) == json.loads(entries.encode(body))


def test_a_stored_entry_is_not_cleaned_again():
    message = UserMessage((Text("a\0" * 30),))
    assert entries.decode(entries.encode(message)) == message


@pytest.mark.parametrize(
    ("end", "reason"),
    [
        (b'"', "Expecting ',' delimiter"),
        (b"", "Unterminated string"),
        (b'\\x"]', "Invalid .escape"),
        (b'\n"]', "Invalid control character"),
        (b"\x80" * 40 + b'"]', "it is not UTF-8"),
    ],
)
def test_a_fault_is_named_without_a_wrong_place(end, reason):
    with pytest.raises(safe_json.BadJson, match=f"^{reason}[^0-9]*$"):
        long_json.loads(b'["' + b"a" * 100 + end)
