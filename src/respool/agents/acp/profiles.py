"""The agents that need no config, and those that the config describes."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from respool.agents.acp import sandbox
from respool.agents.acp.profile import Profile
from respool.agents.external.driver import Abilities, Launch, Product
from respool.config.agents import AgentSettings

_ABILITIES = Abilities(images=True, plans=True, slash_commands=True, modes=True)
_QWEN_DEFAULTS = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
_QWEN_SYSTEM_FOLDERS = ("/etc/qwen-code", "/Library/Application Support/QwenCode")


def _product(title: str, program: str, install: str | None, abilities: Abilities = _ABILITIES) -> Product:
    """The protocol has its own versions, so the program is not asked for one."""
    return Product(
        title,
        program,
        None,
        install,
        abilities,
        copies_conversation=False,
        takes_notes=False,
    )


def _qwen_variables(launch: Launch) -> dict[str, str]:
    """Its automatic memory would bring a rewound turn back, and it reports no usage for that or for suggestions.

    They are turned off in its lowest layer of settings, unless an administrator has that in use.
    """
    is_named = {_QWEN_DEFAULTS, "QWEN_CODE_SYSTEM_SETTINGS_PATH"} & launch.environment.keys()
    if is_named or any(Path(each, "system-defaults.json").exists() for each in _QWEN_SYSTEM_FOLDERS):
        return {}
    return {_QWEN_DEFAULTS: str(Path(__file__).with_name("qwen_defaults.json"))}


PRESETS = {
    "gemini": Profile(
        _product(
            "Gemini CLI", "gemini", "npm install -g @google/gemini-cli", replace(_ABILITIES, plans=False)
        ),
        sandbox.of_gemini,
        "Run `gemini` once to log in, or set GEMINI_API_KEY.",
        npm_package="@google/gemini-cli",
        arguments=("--acp",),
        resume=("gemini", "--resume"),
        mode="default",
    ),
    "qwen": Profile(
        _product(
            "Qwen Code", "qwen", "npm install -g @qwen-code/qwen-code", replace(_ABILITIES, questions=True)
        ),
        sandbox.of_qwen,
        "Run `qwen` once and use /auth, or set OPENAI_API_KEY, OPENAI_BASE_URL and OPENAI_MODEL.",
        npm_package="@qwen-code/qwen-code",
        arguments=("--acp",),
        resume=("qwen", "--resume"),
        mode="default",  # left alone, it lets a model decide what runs
        model_flag="--model",
        variables=_qwen_variables,
    ),
}


def profile_of(name: str, own: AgentSettings) -> Profile:
    """With `protocol`, the config's `command` is the whole of it, also under a preset's name."""
    named = partial(sandbox.as_configured, name, own.sandbox)
    login = "Log in with the agent's own program, or give it its key."
    profile = PRESETS.get(name) or Profile(_product(name, name, None), named, login)
    return replace(
        profile,
        needs=named if own.sandbox else profile.needs,
        arguments=() if own.protocol and own.command else profile.arguments,
        mode=own.mode or profile.mode,
    )
