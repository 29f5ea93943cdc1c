"""How each server is started: on loopback, with all switched off that a conversation does not need."""

import json
import socket
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from benchmarks import servers
from benchmarks.servers import MODEL, TOKEN, WINDOW_THAT_NEVER_FILLS, Server

from .installing import Installed

RESPOOL, OGX, HERMES, LITELLM = "Respool", "ogx", "hermes-agent", "LiteLLM"
# Starts a server on a data folder.
Starter = Callable[[Path], AbstractContextManager[Server]]

_NO_TELEMETRY = {"PATH": "/usr/bin:/bin", "DO_NOT_TRACK": "1", "OTEL_SDK_DISABLED": "true"}


def starters(installed: Installed, model: Server) -> dict[str, Starter]:
    return {
        RESPOOL: partial(servers.respool, model),
        OGX: partial(_ogx, installed, model),
        HERMES: partial(_hermes, installed, model),
    }


def _ogx(installed: Installed, model: Server, data: Path) -> AbstractContextManager[Server]:
    port = _free_port()
    config = _write(data / "ogx.yaml", _ogx_config(model, data, port))
    command = [installed.program("ogx", "ogx"), "run", str(config), "--port", str(port), "--insecure"]
    return servers.running(command, _NO_TELEMETRY, f"http://127.0.0.1:{port}/v1", f"model/{MODEL}")


def _ogx_config(model: Server, data: Path, port: int) -> dict[str, object]:
    def table(name: str) -> dict[str, object]:
        return {"table_name": name, "backend": "sql_default"}

    def provider(name: str, kind: str, **config: object) -> list[dict[str, object]]:
        return [{"provider_id": name, "provider_type": kind, "config": config}]

    providers = {
        "inference": provider("model", "remote::vllm", base_url=model.url, api_token="unused"),
        "responses": provider("builtin", "inline::builtin", persistence={"responses": table("responses")}),
        "files": provider(
            "files", "inline::localfs", storage_dir=f"{data}/files", metadata_store=table("files")
        ),
        "vector_io": [],
        "tool_runtime": [],
    }
    backends = {
        "kv_default": {"type": "kv_sqlite", "db_path": f"{data}/kv.db"},
        "sql_default": {"type": "sql_sqlite", "db_path": f"{data}/sql.db"},
    }
    stores = {name: table(name) for name in ("conversations", "prompts", "connectors")} | {
        "metadata": {"namespace": "registry", "backend": "kv_default"},
        # Its log of model calls would be a second copy of every request.
        "inference": table("inference") | {"enabled": False},
    }
    return {
        "version": 2,
        "distro_name": "benchmark",
        "apis": list(providers),
        "providers": providers,
        "storage": {"backends": backends, "stores": stores},
        "server": {"host": "127.0.0.1", "port": port},
    }


def _hermes(installed: Installed, model: Server, data: Path) -> AbstractContextManager[Server]:
    port = _free_port()
    _write(data / "config.yaml", _hermes_config(model))
    variables = _NO_TELEMETRY | {
        "HERMES_HOME": str(data),
        "API_SERVER_ENABLED": "true",
        "API_SERVER_KEY": TOKEN,
        "API_SERVER_HOST": "127.0.0.1",
        "API_SERVER_PORT": str(port),
    }
    command = [installed.program("hermes", "hermes"), "gateway", "run"]
    return servers.running(
        command, variables, f"http://127.0.0.1:{port}/v1", "hermes-agent", exits=(0, 1)
    )  # SIGTERM gives 1


def _hermes_config(model: Server) -> dict[str, object]:
    off = {"enabled": False}
    endpoint = {"base_url": model.url, "api_key": "unused", "context_length": WINDOW_THAT_NEVER_FILLS}
    return {
        "model": {"provider": "custom", "default": MODEL} | endpoint,
        **dict.fromkeys(("compression", "curator", "model_catalog"), off),
        "memory": {"memory_enabled": False, "user_profile_enabled": False, "nudge_interval": 0},
        "skills": {"creation_nudge_interval": 0},
        "agent": {"environment_probe": False},
        "auxiliary": {"title_generation": off},
        "platform_toolsets": {"api_server": []},
        "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        "gateway": {"api_server": {"max_concurrent_runs": 0}},  # no limit; the default is 10
    }


def litellm(installed: Installed, model: Server, data: Path) -> AbstractContextManager[Server]:
    """The proxy, with one worker and no database."""
    port = _free_port()
    route = {"model": f"openai/{MODEL}", "api_base": model.url, "api_key": "unused"}
    config = _write(data / "litellm.yaml", {"model_list": [{"model_name": MODEL, "litellm_params": route}]})
    variables = _NO_TELEMETRY | {
        "LITELLM_MASTER_KEY": TOKEN,
        "LITELLM_MODE": "PRODUCTION",
        "LITELLM_LOG": "ERROR",
        # Or it fetches these tables from the internet.
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    }
    options = (f"--config={config}", "--host=127.0.0.1", f"--port={port}")
    command = [installed.program("litellm", "litellm"), *options]
    return servers.running(command, variables, f"http://127.0.0.1:{port}/v1")


def _write(path: Path, config: object) -> Path:
    """JSON is YAML."""
    path.write_text(json.dumps(config))
    return path


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
