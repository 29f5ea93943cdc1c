"""Gemini CLI and Qwen Code, pointed at the scripted provider."""

import json

from tests.agents.setups import Setup, form
from tests.scripted import Call

QUIET = {
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}


def _write_settings(folder, login, **more):
    folder.mkdir(exist_ok=True)
    settings = QUIET | {"security": {"auth": {"selectedType": login}}} | more
    (folder / "settings.json").write_text(json.dumps(settings))


def configure_gemini(home, url):
    _write_settings(home / ".gemini", "gemini-api-key", model={"name": "gemini-2.5-flash"})
    base = url.removesuffix("/v1")
    return {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": base, "GEMINI_CLI_NO_RELAUNCH": "1"}


def configure_qwen(home, url):
    _write_settings(home / ".qwen", "openai")
    model = {"OPENAI_API_KEY": "dummy", "OPENAI_BASE_URL": url, "OPENAI_MODEL": "scripted"}
    return model | {"QWEN_CODE_NO_RELAUNCH": "1"}


def _shell(command):
    return Call("run_shell_command", {"command": command})


def _write(path, content):
    return Call("write_file", {"file_path": path, "content": content})


SETUPS = {
    "gemini": Setup(configure_gemini, _shell, _write, ".gemini/tmp"),
    "qwen": Setup(
        configure_qwen,
        _shell,
        _write,
        ".qwen/projects",
        question=lambda text, choices: Call("ask_user_question", form(text, choices, multiSelect=False)),
    ),
}
