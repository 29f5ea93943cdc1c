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
    config_file: Path | None = None  # where these were read from
    database: DatabaseUrl | None = None
    host: str = "127.0.0.1"
    port: int = Field(8484, ge=0, le=65535)
    token: Secret | None = None
    allowed_hosts: list[str] = []
    allowed_origins: list[str] = []
    max_body_bytes: int = Field(64 * 2**20, ge=1024)

    max_requests: int = Field(4000, ge=1)
    max_runs: int = Field(1000, ge=1)
    log_format: Literal["text", "json"] = "text"

    upstream: BaseUrl | None = None
    upstream_key: Secret | None = None
    wire: WireName = "chat"
    model: str | None = None
    default_provider: str | None = None
    context_window: Window | None = None
    providers: dict[str, ProviderSettings] = {}
    aliases: dict[str, str] = {}
    models: dict[str, ModelSettings] = {}

    compaction: CompactionSettings = Field(default_factory=CompactionSettings)
    workspace_roots: list[UserPath] = Field(default_factory=lambda: [Path.cwd()])
    worktree_folder: UserPath | None = None
    sandbox: Annotated[SandboxMode, BeforeValidator(lowered)] = "off"
    limits: Limits = Field(default_factory=Limits)
    tools: ToolSettings = Field(default_factory=ToolSettings)
    skills: SkillSettings = Field(default_factory=SkillSettings)
    agents: Agents = {}
    mcp: dict[str, McpServerSettings] = {}
    snapshots: SnapshotSettings = Field(default_factory=SnapshotSettings)
    reset: ResetSettings = Field(default_factory=ResetSettings)
    retention: RetentionSettings = Field(default_factory=RetentionSettings)
    webhooks: dict[WebhookName, WebhookSettings] = {}
    bridges: Bridges = {}

    drain_seconds: float = Field(5, ge=0)
    retries: int = Field(3, ge=0, le=10)
    retry_seconds: float = Field(60, ge=0)
    cooldown_seconds: float = Field(30, ge=0)
    stall_seconds: float = Field(300, gt=0)
    provider_errors: ProviderErrors = "failed"

    @property
    def worktrees(self) -> Path:
        """Where forks' worktrees go. That is beside the data folder, since no tool may work in it."""
        data = self.data.resolve()
        return (
            self.worktree_folder.resolve()
            if self.worktree_folder
            else data.with_name(f"{data.name}-worktrees")
        )
