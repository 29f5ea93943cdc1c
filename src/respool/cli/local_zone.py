"""The time zone of the machine that a command runs on."""

import os
import zoneinfo
from contextlib import suppress
from pathlib import Path


def local_zone() -> str:
    linked = str(Path("/etc/localtime").resolve())
    name = (os.environ.get("TZ", "").removeprefix(":") or linked).rpartition("zoneinfo/")[2]
    with suppress(ValueError, OSError, zoneinfo.ZoneInfoNotFoundError):
        return zoneinfo.ZoneInfo(name).key
    return "UTC"
