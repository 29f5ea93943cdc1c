"""Settings for workspace snapshots."""

from respool.config.base import Section


class SnapshotSettings(Section):
    pass
