from tests.agents.setups import Setup, form
from tests.scripted import Call

CONFIG = """\
model = "scripted"
model_provider = "mock"
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"

[features]
plugins = false
remote_plugin = false
apps = false
api_key_model_discovery = false
daemon_auto_start = false
daemon_updates = false
default_mode_request_user_input = true
multi_agent_v2 = true

[model_providers.mock]
name = "mock"
base_url = "{url}"
env_key = "MOCK_API_KEY"
wire_api = "responses"
stream_max_retries = 0
request_max_retries = 0
"""


def configure(home, url):
    (home / ".codex").mkdir(exist_ok=True)
    (home / ".codex/config.toml").write_text(CONFIG.format(url=url))
    return {"MOCK_API_KEY": "dummy"}


def shell(command):
    return Call("exec_command", {"cmd": command, "yield_time_ms": 30_000})


def write(path, content):
    lines = "".join(f"+{line}\n" for line in content.splitlines())
    return shell(f"apply_patch <<'END'\n*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\nEND")


SETUP = Setup(
    configure,
    shell,
    write,
    conversations=".codex/sessions",
    question=lambda text, choices: Call("request_user_input", form(text, choices, id="choice")),
    child=lambda task: [
        Call(
            "spawn_agent",
            {"task_name": "helper", "message": task, "fork_turns": "none"},
            namespace="collaboration",
        ),
        Call("wait_agent", {"timeout_ms": 60_000}, namespace="collaboration"),
    ],
)
