"""What an agent needs in a sandbox, and how its settings say so. All of this blocks."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

# Where each vendor serves its models and renews a login, by the names that Pi and OpenCode give it.
VENDORS = {
    "anthropic": ("api.anthropic.com", "platform.claude.com"),
    "cerebras": ("api.cerebras.ai",),
    "deepseek": ("api.deepseek.com",),
    "github-copilot": ("*.githubcopilot.com", "api.github.com"),
    "google": ("generativelanguage.googleapis.com",),
    "groq": ("api.groq.com",),
    "mistral": ("api.mistral.ai",),
    "openai": ("api.openai.com", "auth.openai.com", "chatgpt.com"),
    "opencode": ("opencode.ai",),
    "openrouter": ("openrouter.ai",),
    "xai": ("api.x.ai", "auth.x.ai"),
}
_OTHER_NAMES = {"gemini": "google", "google_generative_ai": "google", "openai-codex": "openai"}
_BASE_URL = re.compile(r'"base_?url"\s*:\s*"([^"]+)"', re.IGNORECASE)
_VARIABLE = re.compile(r"\{env:(\w+)\}")


class Transcripts(Protocol):
    """Conversations that an agent keeps among other workspaces', so that their place cannot be shown."""

    def bring(self, stand_in: Path) -> None:
        """Prepare the stand-in, before the agent starts."""

    def keep(self, stand_in: Path) -> None:
        """Put what the agent has added in its usual place. This is called again and again."""


@dataclass(frozen=True, slots=True)
class Needs:
    """In a sandbox the agent's `folder` is a stand-in, which is thrown away with its process. So are `more_folders`.

    That holds the real `read` and `write`, which may also lie elsewhere, and by name the `copies` and `links`.
    Of its `logins`, renewed tokens are kept. `hosts` serve its model.
    """

    folder: Path
    read: list[Path]
    write: list[Path]
    logins: list[str]
    hosts: list[str]
    copies: dict[str, bytes] = field(default_factory=dict)
    links: dict[str, Path] = field(default_factory=dict)
    more_folders: list[Path] = field(default_factory=list)
    transcripts: Transcripts | None = None
    variables: dict[str, str] = field(default_factory=dict)


def place(environment: Mapping[str, str], variable: str, usual: str) -> Path:
    """The path that a variable names, or else `usual`. Either may start with `~/`."""
    name = environment.get(variable) or usual
    home = environment.get("HOME") or Path.home()
    return (Path(home, name[2:]) if name.startswith("~/") else Path(name)).absolute()


def made(folder: Path) -> Path:
    """Only what exists can be shown."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def is_plain_file(path: Path) -> bool:
    """A sandboxed command may have left a link among transcripts, to have us follow it."""
    return path.is_file() and not path.is_symlink()


def text_in(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(encoding="utf-8-sig", errors="replace")
    return ""


def base_urls(settings: str, environment: Mapping[str, str]) -> Iterator[str]:
    """Those in JSON, which may have comments."""
    for url in _BASE_URL.findall(settings):
        yield _VARIABLE.sub(lambda named: environment.get(named[1], ""), url)


def vendors_hosts(logins: list[str], environment: Mapping[str, str]) -> Iterator[str]:
    """Those of each vendor for which there is a login or a key, and what a variable names in their place."""
    keys = [re.fullmatch(r"(\w+?)_(API_KEY|OAUTH_TOKEN|AUTH_TOKEN)", name) for name in environment]
    for name in (*logins, *(key[1].lower() for key in keys if key)):
        yield from VENDORS.get(_OTHER_NAMES.get(name, name), ())
        if url := environment.get(f"{name.upper()}_BASE_URL"):
            yield url
