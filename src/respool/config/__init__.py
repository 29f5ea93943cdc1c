"""Settings, one file a subject, and how they are read."""

from respool.config.loading import load_settings
from respool.config.models import CompactionSettings, ModelSettings, PriceSettings, ProviderSettings, WireName
from respool.config.settings import Settings

__all__ = [
    "CompactionSettings",
    "ModelSettings",
    "PriceSettings",
    "ProviderSettings",
    "Settings",
    "WireName",
    "load_settings",
]
