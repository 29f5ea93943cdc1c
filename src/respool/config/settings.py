"""All the settings."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from respool.config.agents import Agents
from respool.config.base import BaseUrl, DatabaseUrl, Secret, Section, UserPath, lowered
from respool.config.bridges import Bridges
from respool.config.limits import Limits, SnapshotSettings
from respool.config.models import (
    CompactionSettings,
    ModelSettings,
    ProviderErrors,
    ProviderSettings,
    Window,
    WireName,
)
from respool.config.modes import SandboxMode
from respool.config.resets import ResetSettings
from respool.config.retention import RetentionSettings
from respool.config.skills import SkillSettings
from respool.config.tools import McpServerSettings, ToolSettings
from respool.config.webhooks import WebhookName, WebhookSettings
from respool.places import usual_data_folder


class Settings(Section):
    data: UserPath = Field(default_factory=usual_data_folder)
    """The data folder: `~/.local/share/respool`, or on macOS `~/Library/Application Support/respool`."""
    config_file: Path | None = None  # where these were read from
    database: DatabaseUrl | None = None
    """A `postgresql://` URL, which several nodes need. Without it, SQLite in the data folder."""
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = Field(8484, ge=0, le=65535)
    """The port to listen on."""
    token: Secret | None = None
    """Without it, one is made on the first start and kept as `token` in the data folder, mode 0600."""
    allowed_hosts: list[str] = []
    """More names for the `Host` header, such as a reverse proxy's."""
    allowed_origins: list[str] = []
    """More values for the `Origin` header. Respool sends no CORS headers."""
    max_body_bytes: int = Field(64 * 2**20, ge=1024)
    """The largest request body."""

    max_requests: int = Field(4000, ge=1)
    """How many may be under way at once; one more is a 429. An open stream is a request."""
    max_runs: int = Field(1000, ge=1)
    """How many may be under way at once; one more is a 429."""
    log_format: Literal["text", "json"] = "text"
    """With `json`, there is also a line for each request."""

    upstream: BaseUrl | None = None
    """One server that gets every request, with the model's name unchanged."""
    upstream_key: Secret | None = None
    """The API key of `upstream`."""
    wire: WireName = "chat"
    """The protocol that `upstream` speaks."""
    model: str | None = None
    """The default model."""
    default_provider: str | None = None
    """Where a model's name goes if it names no provider."""
    context_window: Window | None = None
    """The window of every model that has none under `models`, in tokens; at least 512.

    It also takes the place of an input cap, such as GPT-5's 272,000.
    """
    providers: dict[str, ProviderSettings] = {}
    aliases: dict[str, str] = {}
    """Short names for models."""
    models: dict[str, ModelSettings] = {}

    # Calling a section's class would build a validator of its own, which is slow.
    compaction: CompactionSettings = Field(default_factory=CompactionSettings.model_construct)
    workspace_roots: list[UserPath] = Field(default_factory=lambda: [Path.cwd()])
    """Where sessions' workspaces may lie. By default, the folder that the server starts in."""
    worktree_folder: UserPath | None = None
    """Where forks' worktrees go. By default, `<data>-worktrees`."""
    sandbox: Annotated[SandboxMode, BeforeValidator(lowered)] = "off"
    """The sandbox of a session that names none."""
    limits: Limits = Field(default_factory=Limits.model_construct)
    tools: ToolSettings = Field(default_factory=ToolSettings.model_construct)
    skills: SkillSettings = Field(default_factory=SkillSettings.model_construct)
    agents: Agents = {}
    mcp: dict[str, McpServerSettings] = {}
    snapshots: SnapshotSettings = Field(default_factory=SnapshotSettings.model_construct)
    reset: ResetSettings = Field(default_factory=ResetSettings.model_construct)
    retention: RetentionSettings = Field(default_factory=RetentionSettings.model_construct)
    webhooks: dict[WebhookName, WebhookSettings] = {}
    bridges: Bridges = {}

    drain_seconds: float = Field(5, ge=0)
    """How long SIGTERM or Ctrl-C lets runs finish."""
    retries: int = Field(3, ge=0, le=10)
    """How often a model call is retried."""
    retry_seconds: float = Field(60, ge=0)
    """How long a model call is retried."""
    cooldown_seconds: float = Field(30, ge=0)
    """How long a model with fallbacks is left alone once it keeps failing."""
    stall_seconds: float = Field(300, gt=0)
    """How long a provider may send nothing.

    Keep-alives alone, or a request that passes through unstreamed, may take 4 times as long.
    Once the model reasons, keep-alives may take 12 times as long.
    """
    provider_errors: ProviderErrors = "failed"
    """With `http`, a provider's failure on `/v1/responses` is an error status, which SDKs retry."""

    @property
    def worktrees(self) -> Path:
        """Where forks' worktrees go. That is beside the data folder, since no tool may work in it."""
        data = self.data.resolve()
        return (
            self.worktree_folder.resolve()
            if self.worktree_folder
            else data.with_name(f"{data.name}-worktrees")
        )
