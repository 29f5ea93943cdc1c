"""Goes through the writes of each operation. It needs the shim, so `python -m tests.faults.every_write` starts it."""

import gc
import json
import logging
import os
import sys
import threading
import time
import traceback
from collections import Counter
from functools import partial
from itertools import count
from pathlib import Path
from random import Random
from unittest import mock

from tests.faults.every_write.disk import Disk
from tests.faults.every_write.operations import OPERATIONS, respond
from tests.faults.every_write.trials import COURSES, Trials
from tests.support.forgetful import Forgetful

# Images are held in memory until their run has ended.
CRASHES_A_RUN = 50
# Losses of power once all is acknowledged, which each lose something else.
AFTER_THE_END = range(10**6, 10**6 + 8)


class Tally:
    def __init__(self):
        self.faults, self.failures = Counter(), 0

    def attempt(self, kind, trial, where):
        try:
            self.faults[kind] += trial() is not False
        except Exception:  # noqa: BLE001 - it is printed and counted, and the other faults are still worth trying
            self.faults[kind] += 1
            self.failures += 1
            print(f"FAILED: {where}\n{traceback.format_exc(limit=-2)}", flush=True)


def choose(writes, sample, random):
    """Nine in ten calls write a page of the database, so a sample takes the other kinds as often as those."""
    pages, others = [], []
    for number, write in enumerate(writes):
        (pages if str(write).startswith("write respool.db") else others).append(number)
    rare = random.sample(others, min(len(others), (sample + 1) // 2))
    return sorted(rare + random.sample(pages, min(len(pages), sample - len(rare))))


def sweep(trials, numbers, tally, where, *, is_sample):
    """A sync that fails leaves the most in doubt, so it takes every course, unless this is a sample."""
    for number in numbers:
        for course in COURSES if trials.writes[number].call == "sync" and not is_sample else [None]:
            tally.attempt("errors", partial(trials.fail, number, course), f"{where} --at {number}")
    ends = AFTER_THE_END[: 1 + len(numbers) // 4] if is_sample else AFTER_THE_END
    moments = [*numbers, *ends]
    for start in range(0, len(moments), CRASHES_A_RUN):
        for crash in trials.crashes(moments[start : start + CRASHES_A_RUN]):
            tally.attempt("crashes", partial(trials.recover, crash), where)


def main(root, names, seed, faults, sample, at, only):
    """The first seed goes through all operations. Further seeds end with the operation that reaches `faults`."""
    disk, tally = Disk(root), Tally()
    with Forgetful() as provider:
        provider.respond = respond
        for this_seed, name in ((each, name) for each in count(seed) for name in names or OPERATIONS):
            if this_seed > seed and tally.faults.total() >= faults:
                break
            began, earlier, where = time.process_time(), tally.faults.total(), f"{name} --seed {this_seed}"
            trials = Trials(OPERATIONS[name], this_seed, disk, root, provider)
            numbers = choose(trials.writes, sample, Random(where)) if sample else range(len(trials.writes))
            numbers = [each for each in numbers if only in str(trials.writes[each])]
            numbers = [each for each in numbers if each in at] if at else numbers
            sweep(trials, numbers, tally, where, is_sample=bool(sample))
            made, seconds = tally.faults.total() - earlier, time.process_time() - began
            print(f"{where}: {len(trials.writes)} writes, {made} faults, {seconds:.1f} s of CPU", flush=True)
    assert not provider.refused, provider.refused
    kinds = ", ".join(f"{number:,} {kind}" for kind, number in tally.faults.items())
    print(f"{tally.faults.total():,} faults ({kinds}), {tally.failures} failed")
    return tally.failures


if __name__ == "__main__":
    del os.environ["LD_PRELOAD"]
    logging.disable()
    threading.excepthook = lambda raised: None  # a server that cannot start says so to its starter as well
    gc.freeze()
    gc.set_threshold(10_000)
    with (
        mock.patch("respool.sessions.runs.live.STORAGE_RETRY_SECONDS", 0.002),
        mock.patch("respool.sessions.runs.scheduler.STORAGE_RETRY_SECONDS", 0.002),
        mock.patch("respool.store.sqlite.database.RESERVE_BYTES", 4096),
    ):
        sys.exit(bool(main(Path(sys.argv[1]), **json.loads(sys.argv[2]))))
