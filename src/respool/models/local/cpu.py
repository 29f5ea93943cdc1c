"""How many threads llama.cpp should compute with."""

import os
from pathlib import Path

# Generation is bound by memory bandwidth, so more than this adds little.
_MOST_THREADS = 8
_CONTAINER_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def threads() -> int:
    """Half of the CPUs that we may use.

    Its threads spin while they wait for each other, so one that loses its core stalls them all: on
    two cores with one busy, two threads generate at half the speed of one. Half also leaves out
    hyperthreads, and leaves room for the server and its tools.
    """
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min(cpus // 2, _container_cpus(), _MOST_THREADS)))


def _container_cpus() -> float:
    try:
        quota, period = _CONTAINER_QUOTA.read_text().split()
        return int(quota) / int(period)
    except (OSError, ValueError):  # Not Linux, or the quota is "max".
        return float("inf")
