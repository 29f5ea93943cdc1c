"""Settings for workspace snapshots."""

from pydantic import Field

from respool.config.base import Section


class SnapshotSettings(Section):
    """Caps on a snapshot. What goes over one is left out, and listed as lacking."""

    # A file is one database value, and SQLite's end at 1 GB.
    max_file_bytes: int = Field(50 * 2**20, ge=0, le=900 * 2**20)
    max_total_bytes: int = Field(2 * 2**30, ge=0)
    max_files: int = Field(200_000, ge=1)
    max_seconds: float = Field(60, gt=0, le=3600)
