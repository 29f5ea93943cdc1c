"""What each agent needs in a sandbox. All of this blocks."""

import hashlib
import re
from pathlib import Path

from respool.agents.external.driver import AgentError, Launch
from respool.agents.external.needs import Needs, base_urls, made, place, text_in, vendors_hosts
from respool.config.agents import AgentFolders

_GEMINI_SETTINGS = "GEMINI.md .env agents commands extensions policies skills"
_GEMINI_COPIED = "settings.json trustedFolders.json google_accounts.json installation_id"
_GEMINI_HOSTS = ("generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com")
_OWNER = ".project_root"

_QWEN_SETTINGS = "QWEN.md .env agents commands extensions skills"
_QWEN_COPIED = "settings.json trustedFolders.json output-language.md installation_id"
_QWEN_HOSTS = (
    "chat.qwen.ai",
    "dashscope.aliyuncs.com",
    "*.dashscope.aliyuncs.com",
    "dashscope-intl.aliyuncs.com",
    "dashscope-us.aliyuncs.com",
)


def as_configured(agent: str, folders: AgentFolders | None, launch: Launch) -> Needs:
    if folders is None:
        advice = f"Name its folders in `[agents.{agent}.sandbox]`, or use no sandbox."
        raise AgentError(
            f"What {agent} needs in a sandbox is not known. {advice}", code="sandbox_unavailable"
        )

    def path(name: str) -> Path:
        return place(launch.environment, "", name)

    own, *more = (made(path(each)) for each in folders.folders)
    written = [each if each.exists() else made(each) for each in map(path, folders.write)]
    return Needs(own, [*map(path, folders.read)], written, logins=[], hosts=[], more_folders=more)


def of_gemini(launch: Launch) -> Needs:
    environment = launch.environment
    folder = made(place(environment, "GEMINI_CLI_HOME", "~/") / ".gemini")
    project = _gemini_project(folder, launch.workspace)
    urls = [environment.get(name) for name in ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL")]
    return Needs(
        folder,
        read=[*_settings(launch, folder, _GEMINI_SETTINGS), project / _OWNER],
        write=[made(project / "chats")],
        logins=["oauth_creds.json"],
        hosts=[*_GEMINI_HOSTS, *filter(None, urls)],
        copies=_copies(folder, _GEMINI_COPIED),
        variables={"GEMINI_SANDBOX": "false"},
    )


def of_qwen(launch: Launch) -> Needs:
    environment = launch.environment
    folder = made(place(environment, "QWEN_HOME", "~/.qwen"))
    projects = place(environment, "QWEN_RUNTIME_DIR", str(folder)) / "projects"
    slug = re.sub("[^a-zA-Z0-9]", "-", str(launch.workspace))
    urls = base_urls(text_in(folder / "settings.json"), environment)
    return Needs(
        folder,
        read=_settings(launch, folder, _QWEN_SETTINGS),
        write=[made(projects / slug / "chats")],
        logins=["oauth_creds.json"],
        hosts=[*_QWEN_HOSTS, *urls, *vendors_hosts([], environment)],
        copies=_copies(folder, _QWEN_COPIED),
        variables={"QWEN_SANDBOX": "false"},
    )


def _settings(launch: Launch, folder: Path, names: str) -> list[Path]:
    return [*(folder / name for name in names.split()), place(launch.environment, "", "~/.agents")]


def _copies(folder: Path, names: str) -> dict[str, bytes]:
    return {name: text.encode() for name in names.split() if (text := text_in(folder / name))}


def _gemini_project(folder: Path, workspace: Path) -> Path:
    """Gemini CLI knows a workspace's folder by a file in it. It takes one that we have made for its own."""
    for owner in sorted(folder.glob(f"tmp/*/{_OWNER}")):
        if text_in(owner).strip() == str(workspace):
            return owner.parent
    project = made(folder / "tmp" / f"project-{hashlib.sha256(bytes(workspace)).hexdigest()[:12]}")
    (project / _OWNER).write_bytes(bytes(workspace))
    return project
