"""What a process and a folder cost."""

import sys
import time
from pathlib import Path

import psutil


def cpu_seconds(pid: int) -> float:
    """User and system time of all of a process's threads."""
    if sys.platform == "linux":  # where psutil counts in ticks of 10 ms, longer than a turn
        return time.clock_gettime(_linux_cpu_clock(pid))
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def resident_bytes(pid: int) -> int:
    return psutil.Process(pid).memory_info().rss


def peak_resident_bytes(pid: int) -> int:
    """The most that it has ever held. Only Linux keeps that for another process to read."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _linux_cpu_clock(pid: int) -> int:
    """What clock_getcpuclockid(3) returns. Python does not wrap it."""
    counted_by_scheduler = 2
    return (~pid << 3) | counted_by_scheduler
