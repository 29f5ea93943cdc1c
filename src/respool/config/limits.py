"""How far one run, and one snapshot, may go."""

from decimal import Decimal

from pydantic import Field

from respool.config.base import Section

_REBUILDABLE = (
    *("node_modules/", "bower_components/", "vendor/", "Pods/", ".terraform/"),
    *(".venv/", "venv/", "*.egg-info/"),
    *("build/", "dist/", "target/", "out/", "obj/", "_build/", "coverage/", "htmlcov/", "DerivedData/"),
    *(".next/", ".nuxt/", ".svelte-kit/", ".turbo/", ".gradle/", ".tox/", ".nox/", ".hypothesis/"),
    *("__pycache__/", ".*cache/", "*.pyc", "*.o", "*.class", "*.log", "*.swp", "*.tsbuildinfo"),
    *(".coverage", ".DS_Store"),
)


class Limits(Section):
    """The config, a session and a run can each set these. For each limit, the nearest one counts."""

    steps: int = Field(500, ge=1, description="Answers from the model.")
    seconds: float | None = Field(None, gt=0, le=10**9, description="Not counting waits for an approval.")
    tokens: int | None = Field(None, ge=1, description="Input and output, cached or not.")
    cost_usd: Decimal | None = Field(None, gt=0, description="Calls without a known price count as nothing.")

    def stored(self) -> str:
        return self.model_dump_json(exclude_unset=True)

    def overridden_by(self, *stored: str | None) -> "Limits":
        limits = self
        for layer in map(Limits.model_validate_json, filter(None, stored)):
            limits = limits.model_copy(update=layer.model_dump(exclude_unset=True))
        return limits


class SnapshotSettings(Section):
    """Caps on a snapshot. What goes over one is left out, and listed as lacking."""

    # A file is one database value, and SQLite's end at 1 GB.
    max_file_bytes: int = Field(50 * 2**20, ge=0, le=900 * 2**20)
    """The largest file."""
    max_total_bytes: int = Field(2 * 2**30, ge=0)
    """All files together."""
    max_files: int = Field(200_000, ge=1)
    """The number of files."""
    max_seconds: float = Field(60, gt=0, le=3600)
    """How long taking one may last."""

    hold_ignored: bool = True
    """Whether small files that git ignores are held too."""
    max_ignored_file_bytes: int = Field(10 * 2**20, ge=0)
    """The largest ignored file."""
    max_ignored_total_bytes: int = Field(100 * 2**20, ge=0)
    """All ignored files together. Files of up to 64 KiB are held beyond it."""
    max_ignored_folder_files: int = Field(1000, ge=0)
    """An ignored folder with more entries is left out whole."""
    rebuildable: tuple[str, ...] = _REBUILDABLE
    """Ignored names that a tool can make again, such as `node_modules/`. They are never read or walked.

    The patterns are as in `.gitignore`. A list replaces the default one.
    """
