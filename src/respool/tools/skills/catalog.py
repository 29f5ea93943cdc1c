"""Finds a session's skills, and lists them for its prompt. Everything here blocks."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from respool.config import Settings
from respool.context.tokens import PROSE_BYTES
from respool.history.runs import Notice
from respool.text import clean, listed, one_line
from respool.tools.files import FileRefused, locate, locate_in
from respool.tools.scope import ToolContext
from respool.tools.skills.skill_file import read_skill

MAX_SKILLS = 500
MAX_DESCRIPTION_LENGTH = 1024
MAX_LISTING_LENGTH = 65_536

_USUAL_FOLDERS = (".agents/skills", ".claude/skills")
_MAX_WARNINGS = 20
_SHARE_OF_WINDOW = 0.1
_INTRODUCTION = "When a task fits one of these skills, first load it with the `skill` tool."


@dataclass(frozen=True, slots=True)
class Skill:
    """`folder` is a real path. One that `is_in_project` is read only as far as the session's sandbox shows it."""

    name: str
    description: str
    folder: Path
    file_name: str
    is_in_project: bool

    @property
    def line(self) -> str:
        return f"- {self.name}: {self.description}"


@dataclass(slots=True)
class Catalog:
    """The skills of one run, by name, and what was wrong with others, by path.

    The project is the workspace or, if there is one above that, the `repository`. `window` is the model's.
    """

    settings: Settings
    scope: ToolContext | None
    repository: Path | None
    window: int | None
    skills: dict[str, Skill] = field(default_factory=dict)
    _problems: dict[Path, str] = field(default_factory=dict)
    _left_out: list[str] = field(default_factory=list)
    _seen: set[Path] = field(default_factory=set)
    _listing_length: int = 0

    def search(self, *, with_home: bool) -> None:
        """Of two skills with one name, the first that is found counts."""
        for folder in self._project_folders():
            for name in _USUAL_FOLDERS:
                self._search(folder / name)
        for folder in self.settings.skills.folders:
            self._search(folder, must_exist=True)
        if with_home:
            for name in _USUAL_FOLDERS:
                self._search(Path.home() / name)

    def listing(self) -> str | None:
        """It changes only when a name or a description does."""
        lines = [skill.line for _, skill in sorted(self.skills.items())]
        return "\n".join([_INTRODUCTION, *lines]) if lines else None

    def warnings(self) -> list[Notice]:
        problems = [(clean(str(path)), problem) for path, problem in self._problems.items()]
        notices = [Notice(f"skill_problem:{path}", f"{path} {problem}.") for path, problem in problems]
        if rest := [path for path, _ in problems[_MAX_WARNINGS:]]:
            notices[_MAX_WARNINGS:] = [
                Notice("skill_problems", f"More skills have problems: {listed(rest, 5, str)}.")
            ]
        if self._left_out:
            room = f"the {self._max_listing_length:,} characters for all names and descriptions"
            message = f"These skills do not fit {room}: {listed(self._left_out, 5, str)}."
            notices.append(Notice("skills_left_out", message))
        return notices

    def locate(self, skill: Skill, name: str) -> Path:
        """Where a name in a skill's folder really leads. That must be in the folder too."""
        if not Path(os.path.realpath(skill.folder / clean(name))).is_relative_to(skill.folder):
            raise FileRefused("leads out of the skill's folder")
        if self._project and skill.is_in_project:
            return locate(self._project, str(skill.folder / name))
        return locate_in(skill.folder, self.settings.data, name)

    @property
    def _project(self) -> ToolContext | None:
        """The bounds of the file tools, widened to the project."""
        return self.scope and replace(self.scope, workspace=self.repository or self.scope.workspace)

    @property
    def _max_listing_length(self) -> int:
        """In a small window, many skills would leave no room for the conversation."""
        if self.window is None:
            return MAX_LISTING_LENGTH
        return min(round(self.window * _SHARE_OF_WINDOW) * PROSE_BYTES, MAX_LISTING_LENGTH)

    def _project_folders(self) -> list[Path]:
        """From the workspace up to the project's top."""
        if self.scope is None:
            return []
        workspace = self.scope.workspace
        top = self.repository or workspace
        return [each for each in (workspace, *workspace.parents) if each.is_relative_to(top)]

    def _search(self, root: Path, *, must_exist: bool = False) -> None:
        if not (must_exist or os.path.lexists(root)):
            return
        try:
            names = sorted(name for name in os.listdir(self._real(root)) if not name.startswith("."))  # noqa: PTH208
        except (OSError, FileRefused) as error:
            self._problems[root] = f"{_cause(error)}, so it gives no skills"
            return
        for name in names:
            if len(self._seen) >= MAX_SKILLS:
                self._problems[root] = (
                    f"is left out from {clean(name)} on: at most {MAX_SKILLS} skills are read"
                )
                return
            self._take(root / name)

    def _take(self, given: Path) -> None:
        path = given
        try:
            folder = self._real(given)
            if folder in self._seen or not folder.is_dir():  # one agent's folder often links to another's
                return
            self._seen.add(folder)
            names = sorted(name for name in os.listdir(folder) if name.lower() == "skill.md")  # noqa: PTH208
            if not names:
                return
            path = given / names[0]
            is_in_project = bool(self._project and folder.is_relative_to(self._project.workspace))
            self._add(Skill(given.name, "", folder, names[0], is_in_project), path)
        except (OSError, FileRefused) as error:
            self._problems[path] = f"{_cause(error)}, so this skill is left out"

    def _add(self, found: Skill, path: Path) -> None:
        file = read_skill(self.locate(found, found.file_name), found.name)
        if file.only_for_people:
            return
        if first := self.skills.get(file.name):
            raise FileRefused(f"has the name {file.name}, as {clean(str(first.folder))} has")
        description = one_line(file.description, MAX_DESCRIPTION_LENGTH)
        skill = replace(found, name=file.name, description=description)
        if self._listing_length + len(skill.line) > self._max_listing_length:
            self._left_out.append(skill.name)
            return
        if description != file.description:
            self._problems[path] = f"has a description that is cut at {MAX_DESCRIPTION_LENGTH:,} characters"
        self._listing_length += len(skill.line)
        self.skills[skill.name] = skill

    def _real(self, path: Path) -> Path:
        """A link that the project or its agent could have made must not lead out of the project."""
        scope, place = self._project, Path(os.path.realpath(path.parent), path.name)
        for each in (path, place):
            if scope and (
                each.is_relative_to(scope.workspace) or (scope.sandbox and scope.sandbox.can_change(each))
            ):
                return locate(scope, str(path))
        return Path(os.path.realpath(path, strict=True))


def _cause(error: OSError | FileRefused) -> str:
    return f"cannot be read ({error.strerror})" if isinstance(error, OSError) else str(error)
