"""What Codex needs in a sandbox. It files all transcripts by day, so only one thread's are shown.

Its databases are an index of those, and it builds them afresh.
"""

import os
import tomllib
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from respool.agents.external.driver import Launch
from respool.agents.external.needs import VENDORS, Needs, is_plain_file, made, place, text_in
from respool.safe_json import JsonObject, as_object, as_text, parse_object

_SETTINGS = """AGENTS.md AGENTS.override.md agents config.toml hooks hooks.json managed_config.toml packages plugins
    prompts rules skills"""
_COPIED = ("installation_id", "models_cache.json")
_MAX_HEADER_BYTES = 2**22


def needs(launch: Launch, resumed: str | None = None, copied: str | None = None) -> Needs:
    """`resumed` and `copied` are threads' ids. This blocks."""
    environment = launch.environment
    folder = made(_folder(launch))
    own = _files_of(folder, resumed)
    earlier = {file for each in lineage(launch, resumed or copied) for file in _files_of(folder, each)} - set(
        own
    )
    return Needs(
        folder,
        read=[*(folder / name for name in _SETTINGS.split()), place(environment, "", "~/.agents"), *earlier],
        write=own,
        logins=["auth.json", ".credentials.json"],
        hosts=_hosts(launch, folder),
        copies={name: text.encode() for name in _COPIED if (text := text_in(folder / name))},
        transcripts=_NewRollouts(folder),
        variables={"CODEX_HOME": str(folder), "CODEX_SQLITE_HOME": str(folder)},
    )


def policy(*, is_offline: bool) -> JsonObject:
    """Its own sandbox is bubblewrap too, which cannot always be nested. With this it relies on ours."""
    return {"type": "externalSandbox", "networkAccess": "restricted" if is_offline else "enabled"}


def lineage(launch: Launch, thread: str | None) -> list[str]:
    """A thread and those that it was forked from, nearest first. A fork's file lacks their turns. This blocks."""
    threads = [thread] if thread else []
    for each in threads:
        for file in _files_of(_folder(launch), each):
            with suppress(OSError), file.open(errors="replace") as opened:
                header = as_object((parse_object(opened.readline(_MAX_HEADER_BYTES)) or {}).get("payload"))
                base = as_text(as_object(header.get("history_base")).get("thread_id"))
                threads += [base] if base and base not in threads else []
    return threads


@dataclass(frozen=True, slots=True)
class _NewRollouts:
    """A hard link puts each in its usual place, where it goes on growing."""

    folder: Path

    def bring(self, stand_in: Path) -> None:
        (stand_in / "sessions").mkdir()

    def keep(self, stand_in: Path) -> None:
        for parent, _, names, descriptor in os.fwalk(stand_in / "sessions"):
            for name in names:
                target = self.folder / Path(parent, name).relative_to(stand_in)
                if name.endswith(".jsonl") and not os.path.lexists(target):
                    made(target.parent)
                    os.link(name, target, src_dir_fd=descriptor, follow_symlinks=False)
                    if not is_plain_file(target):
                        target.unlink()


def _folder(launch: Launch) -> Path:
    return place(launch.environment, "CODEX_HOME", "~/.codex")


def _hosts(launch: Launch, folder: Path) -> list[str]:
    config: JsonObject = {}
    for file in (Path("/etc/codex/config.toml"), folder / "config.toml"):
        with suppress(tomllib.TOMLDecodeError):  # Codex says so itself
            config |= tomllib.loads(text_in(file))
    name = as_text(config.get("model_provider")) or "openai"
    provider = as_object(as_object(config.get("model_providers")).get(name))
    urls = [provider.get("base_url"), config.get("openai_base_url"), config.get("chatgpt_base_url")]
    urls += [launch.environment.get(each) for each in ("OPENAI_BASE_URL", "CODEX_OSS_BASE_URL")]
    built_in = {"openai": VENDORS["openai"], "ollama": ["localhost:11434"], "lmstudio": ["localhost:1234"]}
    return [
        *built_in.get("openai" if provider.get("requires_openai_auth") else name, ()),
        *map(as_text, urls),
    ]


def _files_of(folder: Path, thread: str | None) -> list[Path]:
    """A thread has one more for each time that it was reverted."""
    with suppress(ValueError):
        return [*filter(is_plain_file, folder.glob(f"sessions/*/*/*/rollout-*{uuid.UUID(thread or '')}*"))]
    return []
