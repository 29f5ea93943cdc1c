import json
from types import SimpleNamespace

import pytest

from respool.history.images import image_of
from respool.tools.base import MAX_IMAGES, MAX_OUTPUT_BYTES, Output, ToolError, object_schema
from respool.tools.toolbox import Toolbox
from tests.support.helpers import png
from tests.tools.support import text_of

SCHEMA = object_schema({"path": {"type": "string"}}, {"limit": {"type": "integer"}})


def check(arguments, schema=SCHEMA, name="read"):
    return Toolbox([SimpleNamespace(name="read", parameters=schema)]).check(name, arguments)[1]


def test_an_unknown_name_is_answered_with_the_known_ones():
    with pytest.raises(ToolError, match=r"no tool called `Read`\. The tools are: read"):
        check("{}", name="Read")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ('{"path":', "not valid JSON"),
        ("", "not valid JSON"),
        ('{"path": "a"}{"path": "b"}', "not valid JSON"),
        ('{"path": "a", "limit": NaN}', "not a finite number"),
        pytest.param("[" * 100_000, "nested", id="deep"),
        ('["a"]', "must be a JSON object"),
        ("{}", "'path' is a required property"),
        ('{"path": "a", "limit": "5"}', "`limit`: '5' is not of type 'integer'"),
        ('{"path": "a", "lmit": 5}', "'lmit' was unexpected"),
        pytest.param(json.dumps({"path": ["x" * 100_000]}), "not of type 'string'", id="long"),
    ],
)
def test_bad_arguments_are_explained_briefly_and_never_repaired(arguments, message):
    with pytest.raises(ToolError, match=message) as raised:
        check(arguments)
    assert len(str(raised.value)) < 500


def test_arguments_are_cleaned_and_may_be_absent_if_there_are_no_parameters():
    assert check('{"path": "a\\u0000\\ud83d"}') == {"path": "a��"}
    assert check("", {"type": "object"}) == {}


def test_a_reference_is_followed_only_inside_its_schema(tmp_path):
    inner = {"properties": {"a": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}}
    with pytest.raises(ToolError, match="integer"):
        check('{"a": "x"}', inner)
    (tmp_path / "schema.json").write_text("{}")
    with pytest.raises(ToolError, match="not part of it"):
        check("{}", {"$ref": (tmp_path / "schema.json").as_uri()})


@pytest.mark.parametrize("schema", [{"$ref": "#"}, {"type": "thing"}, {"patternProperties": {"(": {}}}])
def test_a_broken_schema_fails_only_the_call(schema):
    with pytest.raises(ToolError, match="cannot be used"):
        check('{"a": 1}', schema)


def test_older_drafts_and_javascript_patterns_are_accepted():
    properties = {"pair": {"items": [{"type": "integer"}]}, "name": {"pattern": r"^\p{L}+$"}}
    assert check('{"pair": [1], "name": "é"}', {"properties": properties}) == {"pair": [1], "name": "é"}


def test_output_is_whole_up_to_its_limit_and_says_how_many_images_it_dropped():
    output, text = Output(), "a" + "é" * (MAX_OUTPUT_BYTES // 2 - 1)
    output.write(text)
    for _ in range(MAX_IMAGES + 2):
        output.attach(image_of(png(), "image/png"))
    assert len(output.parts()) == 1 + MAX_IMAGES
    assert text_of(output).removeprefix(text) == "\n[Images that were not kept, for their number or size: 2]"
