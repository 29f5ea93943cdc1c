from pathlib import Path

import pytest

from respool.errors import SetupError
from respool.models.local.names import HubName, choose_gguf, parse

FILES = [
    "README.md",
    "m-BF16.gguf",
    "m-F16.gguf",
    "m-Q4_K_M.gguf",
    "m-Q6_K.gguf",
    "m-Q6_K_L.gguf",
    "m-UD-Q4_K_M.gguf",
    "mmproj-Q8_0.gguf",
    "Q8_0/m-Q8_0-00002-of-00002.gguf",
    "Q8_0/m-Q8_0-00001-of-00002.gguf",
]
BOTH_PARTS = ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"]


@pytest.mark.parametrize(
    ("name", "meaning"),
    [
        ("owner/Model-1.5B", HubName("owner/Model-1.5B")),
        ("owner/repo:Q8_0", HubName("owner/repo", "Q8_0")),
        ("owner/repo:folder/m.gguf", HubName("owner/repo", "folder/m.gguf")),
        ("m.gguf", Path("m.gguf")),
        ("models/m.GGUF", Path("models/m.GGUF")),
        ("~/m.gguf", Path("~/m.gguf")),
        ("/blobs/sha256-1234", Path("/blobs/sha256-1234")),
    ],
)
def test_a_name_is_a_repository_or_a_path(name, meaning):
    assert parse(name) == meaning


@pytest.mark.parametrize("name", ["", "llama3", "a/b/c", "owner/repo:", "owner/..", "two words/x"])
def test_any_other_name_is_told_the_forms(name):
    with pytest.raises(SetupError, match="owner/repo:Q8_0"):
        parse(name)


@pytest.mark.parametrize(
    ("variant", "chosen"),
    [
        (None, ["m-Q4_K_M.gguf"]),
        ("f16", ["m-F16.gguf"]),
        ("Q6_K", ["m-Q6_K.gguf"]),
        ("UD-Q4_K_M", ["m-UD-Q4_K_M.gguf"]),
        ("m-BF16.gguf", ["m-BF16.gguf"]),
        ("Q8_0", BOTH_PARTS),
        ("m-Q8_0-00001-of-00002.gguf", BOTH_PARTS),
    ],
)
def test_the_variant_chooses_the_files(variant, chosen):
    assert choose_gguf(HubName("o/r", variant), FILES) == chosen


def test_an_only_model_is_chosen_whatever_it_is_called():
    assert choose_gguf(HubName("o/r"), ["model.gguf", "mmproj-F16.gguf"]) == ["model.gguf"]


@pytest.mark.parametrize("variant", [None, "Q8_0"])
def test_no_match_lists_what_there_is(variant):
    with pytest.raises(SetupError, match=r"m-IQ1_S\.gguf, m-Q2_K\.gguf"):
        choose_gguf(HubName("o/r", variant), ["m-Q2_K.gguf", "m-IQ1_S.gguf"])
