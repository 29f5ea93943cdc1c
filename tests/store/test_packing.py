import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from respool.store.db.packing import pack, pack_without_dictionary, unpack
from tests.support.remnants import files_holding

MESSAGE = (
    b'{"parts":[{"text":"Could you tell me why the second test fails when it runs after the first one?",'
    b'"type":"text"}],"role":"user","kind":"user"}'
)
# The message as format 27 stored it.
STORED = bytes.fromhex(
    "0328b52ffd208e95010053010459e87ab1ea94f21f5d147f57b1c41f010afc7b077e735753a951cc"
    "2d57e36f5332b1c803d304307c8854b2e3638c64"
)
# And format 29.
STORED_LATER = bytes.fromhex(
    "04208e4d01003043656f6e653f0bfc7b875729deae24915c848b8f217f1619e31ae9aa3dc10adcd4e2252326360a05"
)

WITH_ANOTHER_DICTIONARY = """
import pathlib, sys
from respool.store.db import packing
packing._DICTIONARIES[b"\\3"] = pathlib.Path(sys.argv[1]), 0
try:
    packing.unpack(bytes.fromhex(sys.argv[2]))
except packing.DAMAGE:
    print("taken for damage")
"""


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.binary(max_size=64), st.sampled_from([1, 3, 255, 256, 1000]))
def test_bytes_of_any_length_come_back_and_grow_by_one_at_most(piece, times):
    packed = pack(piece * times)
    assert unpack(packed) == piece * times
    assert len(packed) <= len(piece) * times + 1


def test_a_short_message_is_halved():
    assert len(pack(MESSAGE)) < len(MESSAGE) / 2 < len(pack_without_dictionary(MESSAGE))


def test_what_was_stored_with_each_dictionary_still_reads():
    assert unpack(STORED) == unpack(STORED_LATER) == MESSAGE


@pytest.mark.parametrize("stored", [STORED, pack(MESSAGE), pack(MESSAGE * 3)], ids=["old", "short", "long"])
def test_the_tests_of_erasing_would_find_a_packed_remnant(tmp_path, stored):
    (tmp_path / "page").write_bytes(bytes(100) + stored + bytes(100))
    assert b"second test" not in stored
    assert files_holding(tmp_path, "second test") == {"page"}


@pytest.mark.parametrize("times", [1, 1000])
def test_a_value_owes_nothing_to_those_packed_before_it(times):
    secret = os.urandom(100).hex().encode() * times
    first = pack(secret)
    assert pack(secret) == first


@pytest.mark.parametrize("name", ["changed", "missing"])
def test_a_fault_of_the_dictionary_is_not_taken_for_damaged_data(tmp_path, name):
    (tmp_path / "changed").write_bytes(MESSAGE)
    command = [sys.executable, "-c", WITH_ANOTHER_DICTIONARY, tmp_path / name, STORED.hex()]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.stdout, "Install Respool again." in run.stderr) == ("", True)
