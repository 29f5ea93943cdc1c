"""The `skill` tool, which loads a skill's instructions, or a file beside them."""

from dataclasses import dataclass

from respool.history.parts import Image
from respool.safe_json import JsonObject
from respool.text import listed, one_line
from respool.tools.base import Effect, Output, ToolError, object_schema
from respool.tools.file_tools import DEFAULT_LINES, folder_listing, read_path
from respool.tools.files import on_disk
from respool.tools.skills.catalog import Catalog, Skill
from respool.tools.skills.skill_file import read_skill

_NAMES_SHOWN = 50


@dataclass(frozen=True)
class LoadSkill:
    catalog: Catalog

    name = "skill"
    description = "Load a skill's instructions or, with `path`, a file or folder of that skill."
    parameters = object_schema(
        {"name": {"type": "string"}},
        {"path": {"type": "string", "maxLength": 4096}, "offset": {"type": "integer", "minimum": 0}},
    )
    effect: Effect = "read"

    async def run(self, arguments: JsonObject, output: Output) -> None:
        skill = self.catalog.skills.get(arguments["name"])
        if skill is None:
            names = listed(sorted(self.catalog.skills), _NAMES_SHOWN)
            raise ToolError(
                f"There is no skill called `{one_line(arguments['name'], 80)}`. There are: {names}."
            )
        name, first = arguments.get("path"), max(int(arguments.get("offset", 1)), 1)
        if not name:
            output.write(await on_disk(skill.file_name, lambda: self._instructions(skill)))
            return
        found = await on_disk(name, lambda: read_path(self.catalog.locate(skill, name), first, DEFAULT_LINES))
        if isinstance(found, Image):
            output.attach(found)
        else:
            output.write(found)

    def _instructions(self, skill: Skill) -> str:
        body = read_skill(self.catalog.locate(skill, skill.file_name), skill.name).body
        names = [line.rstrip("\n") for line in folder_listing(skill.folder)]
        beside = listed([name for name in names if name != skill.file_name], _NAMES_SHOWN)
        note = (
            f"Its paths start at {skill.folder}, which also holds: {beside}"
            if beside
            else "It has no other files"
        )
        return f"{body}\n\n[{note}.]"
