"""Reads a `SKILL.md`: YAML front matter, and then instructions in Markdown."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from respool.text import clean, decode, is_blank, one_line, with_lf
from respool.tools.files import FileRefused, load

MAX_FILE_BYTES = 256 * 1024
MAX_FRONT_MATTER_LENGTH = 16_384
MAX_NAME_LENGTH = 64

_FRONT_MATTER = re.compile(r"\s*+---[ \t]*+(\n.*?)^---[ \t]*+$", re.DOTALL | re.MULTILINE)
# Other agents take `description: Use when: …` and `argument-hint: [a] [b]`, which YAML forbids.
_LOOSE_VALUE = re.compile(r"^([\w-]++:) ++(\w.*: .*|\[[^\]\n]*+\] .*)$", re.MULTILINE)
# The parser refuses such a line at the start of a block of text.
_SPACES_ALONE = re.compile(r"^ ++$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class SkillFile:
    """A skill that is `only_for_people` is one that its author does not want a model to choose."""

    name: str
    description: str
    body: str
    only_for_people: bool


def read_skill(path: Path, default_name: str) -> SkillFile:
    """Raises `FileRefused` with what is wrong. This blocks."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise FileRefused(f"is larger than {MAX_FILE_BYTES // 1024} KiB. Move parts to files beside it")
    try:
        text = with_lf(clean(decode(load(path))))
    except UnicodeDecodeError:
        raise FileRefused("is not UTF-8 text") from None
    found = _FRONT_MATTER.match(text)
    if found is None:
        raise FileRefused("does not start with front matter between two lines of `---`")
    if len(found[1]) > MAX_FRONT_MATTER_LENGTH:
        raise FileRefused(f"has more than {MAX_FRONT_MATTER_LENGTH:,} characters of front matter")
    fields = _fields(found[1])
    name, description = fields.get("name") or default_name, fields.get("description")
    if not isinstance(description, str) or is_blank(description):
        raise FileRefused("has no `description` that is text")
    if not isinstance(name, str) or is_blank(name) or len(name.strip()) > MAX_NAME_LENGTH:
        raise FileRefused(f"needs a `name` that is text of at most {MAX_NAME_LENGTH} characters")
    only_for_people = str(fields.get("disable-model-invocation")).lower() in ("true", "yes")
    return SkillFile(_as_line(name), _as_line(description), text[found.end() :].strip(), only_for_people)


def _as_line(text: str) -> str:
    return " ".join(clean(text).split())


@lru_cache(maxsize=512)  # every turn reads every skill
def _fields(front_matter: str) -> dict[str, object]:
    """By their names in lower case. Only parsed, so no object is built and a name such as `2024` stays text."""
    from ruamel.yaml import YAML, MappingNode, ScalarNode
    from ruamel.yaml.error import MarkedYAMLError, YAMLError

    def parse(text: str) -> object:
        return YAML(typ="base", pure=True).compose(_SPACES_ALONE.sub("", text))

    def quoted(line: re.Match[str]) -> str:
        return f"{line[1]} {json.dumps(line[2], ensure_ascii=False)}"

    try:
        try:
            top = parse(front_matter)
        except YAMLError:
            top = parse(_LOOSE_VALUE.sub(quoted, front_matter))
    except MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise FileRefused(f"has front matter that is not valid YAML ({where}{error.problem})") from None
    except (YAMLError, ValueError, OverflowError, RecursionError, AssertionError) as error:
        raise FileRefused(f"has front matter that is not valid YAML ({one_line(str(error), 80)})") from None
    pairs = top.value if isinstance(top, MappingNode) else ()
    return {name.value.lower(): value.value for name, value in pairs if isinstance(name, ScalarNode)}
