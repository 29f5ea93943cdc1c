"""The built-in agent's instructions. Nothing in them changes from turn to turn, so prompt caches hold."""

import os
import platform
from pathlib import Path

from respool.safe_paths import open_real
from respool.text import clean, decode, with_lf

MAX_NOTES_BYTES = 64 * 1024

_CODING = """\
You are a careful software engineer, working in {workspace} on {system}.
- Read the code before you change it, and follow its conventions.
- Do what was asked, completely, and nothing else. Ask only if you cannot find out.
- Check your work by running it or its tests. Say so if you could not.
- Never discard work that is not yours. If a call is denied, do not look for a way round.
- End with a short, true account of what you changed."""

_TALKING = "You are a helpful assistant. Be accurate and brief."

FOR_A_CHILD = (
    "Another agent has handed you one task. Nobody can answer questions. "
    "It sees only your last message, so put all of your result there."
)


def instructions_for(workspace: str | None, own: str | None, skills: str | None, data: Path) -> str:
    """The system prompt: ours, the workspace's `AGENTS.md`, the list of `skills`, and the session's `own`."""
    if workspace is None:
        return "\n\n".join(filter(None, (own or _TALKING, skills)))
    notes = _project_notes(Path(workspace), data)
    sections = [
        _CODING.format(workspace=workspace, system=platform.system()),
        notes and f"The project's AGENTS.md says:\n\n{notes}",
        skills,
        own,
    ]
    return "\n\n".join(filter(None, sections))


def _project_notes(workspace: Path, data: Path) -> str | None:
    try:
        names = sorted(name for name in os.listdir(workspace) if name.lower() == "agents.md")  # noqa: PTH208
        path = (workspace / names[0]).resolve() if names else workspace
        if not path.is_file() or not path.is_relative_to(workspace) or path.is_relative_to(data.resolve()):
            return None
        with os.fdopen(open_real(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            raw = file.read(MAX_NOTES_BYTES + 1)
    except (OSError, RuntimeError) as error:
        return f"[It could not be read: {error}]"
    text = decode(raw[:MAX_NOTES_BYTES], "replace")
    rest = "\n[It goes on. Read the file for the rest.]" if len(raw) > MAX_NOTES_BYTES else ""
    return with_lf(clean(text)).strip() + rest
