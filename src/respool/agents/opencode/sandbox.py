"""What OpenCode needs in a sandbox."""

from respool.agents.external.driver import Launch
from respool.agents.external.needs import VENDORS, Needs, base_urls, made, place, text_in, vendors_hosts
from respool.agents.opencode import database
from respool.safe_json import parse_object

_CONFIG_FILES = ("config.json", "opencode.json", "opencode.jsonc")
_CACHED = ("bin", "packages", "node_modules", "models.json")


def needs(launch: Launch, session: str | None) -> Needs:
    """`session` is the conversation that it goes on in, or copies. This blocks."""
    environment, sandbox = launch.environment, launch.sandbox
    assert sandbox
    data = place(environment, "XDG_DATA_HOME", "~/.local/share")
    folder = made(data / "opencode")
    config = made(place(environment, "XDG_CONFIG_HOME", "~/.config") / "opencode")
    cache = place(environment, "XDG_CACHE_HOME", "~/.cache") / "opencode"
    state = place(environment, "XDG_STATE_HOME", "~/.local/state") / "opencode"
    configs = [
        config,
        place(environment, "OPENCODE_CONFIG_DIR", str(config)),
        place(environment, "", "~/.opencode"),
    ]
    files = [each / name for each in configs for name in _CONFIG_FILES]
    files.append(place(environment, "OPENCODE_CONFIG", str(files[0])))
    # A turn must not be able to choose the next one's hosts.
    trusted = [each for each in files if not sandbox.can_change(each)]
    settings = "".join([*map(text_in, trusted), environment.get("OPENCODE_CONFIG_CONTENT", "")])
    logins = parse_object(text_in(folder / "auth.json")) or {}
    hosts = [*base_urls(settings, environment), *vendors_hosts([*logins], environment)]
    links = {f".cache/opencode/{name}": cache / name for name in _CACHED if (cache / name).exists()}
    links[".state/opencode/model.json"] = state / "model.json"
    skills = [
        place(environment, "", f"~/{name}") for name in (".agents", ".claude/skills", ".claude/CLAUDE.md")
    ]
    # It writes to each as it starts.
    shown = [each for each in configs if each.is_dir() and not sandbox.can_change(each)]
    real = folder / (environment.get("OPENCODE_DB") or database.NAME)
    return Needs(
        folder,
        read=[*(entry for each in shown for entry in each.iterdir()), files[-1], *links.values(), *skills],
        write=[],
        logins=["auth.json", "mcp-auth.json"],
        hosts=hosts or [*VENDORS["opencode"]],  # without a provider it uses its vendor's free models
        links=links,
        more_folders=[*dict.fromkeys(shown)],
        transcripts=database.PrivateDatabase(real, launch, session),
        variables={
            "OPENCODE_DB": str(folder / database.NAME),
            "XDG_CACHE_HOME": str(folder / ".cache"),
            "XDG_STATE_HOME": str(folder / ".state"),
        },
    )
