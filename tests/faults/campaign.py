"""Faults under load. The tests run each for a moment, and this command at full length:

python -m tests.faults.campaign [kills] [postgres-kills] [full-disk] [soak] [telegram] [slack] [discord]
"""

import argparse
import time
from functools import partial
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from tests.chats import campaign as chats
from tests.faults.load import CLIENTS, CONFIG, Recorded, under_load
from tests.support.disks import SmallDisk
from tests.support.forgetful import Forgetful
from tests.support.helpers import eventually
from tests.support.native import Session
from tests.support.postgres import Cluster
from tests.support.server import ProcessServer

# The allocator and SQLite's page caches take a while to settle. A leak of a kilobyte a turn would pass this.
MAX_GROWTH_MB = 10


def serve(provider, root, **options):
    (root / "config.toml").write_text(CONFIG)
    flags = ("--upstream", provider.url, "--model", "scripted", "--config", str(root / "config.toml"))
    return ProcessServer(root / "data", *flags, **options)


def kills(root, count=200, database=None):
    """One kill in five comes while the server starts, and so while it recovers from the last."""
    random = Random(0)
    with Forgetful() as provider, serve(provider, root, database=database) as server:
        began = time.monotonic()
        server.restart()
        start_seconds = time.monotonic() - began
        with under_load(server, provider, root) as load:
            for _ in range(count):
                time.sleep(random.uniform(0, 0.5))
                server.stop()
                if random.random() < 0.2:
                    server.launch()
                    time.sleep(start_seconds * random.uniform(0.8, 1.1))
                    server.process.kill()
                    server.process.communicate()
                server.start()
                load.await_progress()
    return f"{count} kills under load, {load.acknowledged:,} turns acknowledged, none lost"


def postgres_kills(root, count=200):
    with Cluster() as cluster:
        return kills(root, count, cluster.url)


def full_disk(root, count=50):
    random, disk = Random(0), SmallDisk(root / "data", megabytes=96)
    # Only the server sees that disk, so no hook can find its address there.
    kinds = [kind for kind in CLIENTS if kind is not Recorded]
    with (
        Forgetful() as provider,
        serve(provider, root, program=disk.program) as server,
        under_load(server, provider, root, kinds=kinds) as load,
    ):
        for _ in range(count):
            disk.fill(server, leaving=random.choice([0, random.randrange(300_000)]))
            time.sleep(random.uniform(0, 1.5))
            disk.free(server)
            load.await_progress()
    return f"the disk filled {count} times, {load.acknowledged:,} turns acknowledged, none lost"


def soak(root, seconds=600):
    """Compares the second tenth of the time with the last. Finished sessions are deleted, which empties the caches."""
    with Forgetful() as provider, serve(provider, root) as server:
        process, samples = psutil.Process(server.process.pid), []
        with under_load(server, provider, root, deletes=True) as load:
            deadline, watched = time.monotonic() + seconds, Session.create(server)
            while time.monotonic() < deadline:
                with watched.watch():
                    time.sleep(seconds / 300)
                samples.append((process.memory_info().rss / 1e6, process.num_fds(), process.num_threads()))
                load.raise_any_fault()
        eventually(lambda: not process.children())
    tenth = len(samples) // 10
    early, late = (
        [*map(median, zip(*part, strict=True))] for part in (samples[tenth : 2 * tenth], samples[-tenth:])
    )
    report = f"{load.acknowledged:,} turns; MB, descriptors and threads went from {early} to {late}; no process is left"
    allowed = (MAX_GROWTH_MB, 8, 4)
    assert all(after - before <= most for before, after, most in zip(early, late, allowed, strict=True)), (
        report
    )
    return report


PARTS = {"kills": kills, "postgres-kills": postgres_kills, "full-disk": full_disk, "soak": soak}
PARTS |= {name: partial(chats.kills, name=name) for name in chats.STAND_INS}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.campaign")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default all")
    names = parser.parse_args().parts or list(PARTS)
    if unknown := set(names) - PARTS.keys():
        parser.error(f"there is no part {unknown.pop()}")
    for name in names:
        with TemporaryDirectory() as root:
            print(f"{name}: {PARTS[name](Path(root))}", flush=True)


if __name__ == "__main__":
    main()
