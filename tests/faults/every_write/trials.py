"""Puts a fault into one write of an operation, and checks what is left."""

import errno
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from random import Random

from respool.errors import RespoolError
from tests.faults.every_write.images import Image
from tests.faults.every_write.operations import Refused
from tests.support.server import ThreadServer


@dataclass(frozen=True)
class Crash:
    """The disk as a crash leaves it, and what had been acknowledged by then."""

    label: str
    image: Image
    heard: dict


@dataclass(frozen=True)
class Course:
    """How many writes fail, whether data and workspace fail together, and whether a kill follows the answer."""

    length: int
    is_one_disk: bool
    is_killed: bool


# A run waits for the disk in order to go on, so even the longest outage has an end.
_OUTAGES = [(1, True), (2, True), (3, False), (40, True), (40, False)]
COURSES = [Course(*outage, is_killed) for outage in _OUTAGES for is_killed in (False, True)]


class Outage:
    """Writes that fail, from one number on."""

    def __init__(self, first, course, root, random):
        self._first, self._course, self._root, self._random = first, course, root, random
        self._counter, self._error = count(), random.choice([errno.EIO, errno.ENOSPC])
        self.failed = []

    def __str__(self):
        named = ", ".join(map(str, self.failed[:4]))
        return f"{errno.errorcode[self._error]} at {self._first} ({named}; {len(self.failed)} in all)"

    def error_for(self, write):
        if next(self._counter) < self._first or len(self.failed) == self._course.length:
            return None
        if (
            self.failed
            and not self._course.is_one_disk
            and self._is_data(write) != self._is_data(self.failed[0])
        ):
            return None
        if not self.failed and self._random.random() < 0.5:
            write.tear(self._random)
        self.failed.append(write)
        return self._error

    def _is_data(self, write):
        return write.path.is_relative_to(self._root / "data")


class Trials:
    """An operation with one seed's input. Each trial begins from the same image of the disk."""

    def __init__(self, kind, seed, disk, root, provider):
        self._seed, self._disk, self._root = seed, disk, root
        self._operation = operation = kind(root, Random(seed))
        settings = operation.settings | {"upstream": provider.url, "workspace_roots": [root]}
        self._server = server = ThreadServer(root / "data", **settings)
        disk.put_back(Image(0, 0o700, {}))
        operation.lay_out()
        self._before = None
        if not operation.is_start:
            with server:
                operation.prepare(server)
                self._before = operation.view(server)
        self._pristine = disk.image()
        self.writes = []
        with self._attempt(self.writes.append, heard := {}):
            assert "done" in heard, heard
            self._after = operation.view(server)
        assert operation.is_start or self._before != self._after
        self.writes.pop()

    def crashes(self, numbers):
        """A crash at each of these writes, all from one run. A number past the last write is a crash at the end.

        The process dies or the power fails, before the write or within it.
        """
        found, heard, counter, waiting = [], {}, count(), set(numbers)

        def crash(number, write):
            random = self._random(number)
            kind = random.choice(["kill", "power loss"]) if write else "power loss"
            if write and random.random() < 0.5:
                write.tear(random)  # the whole write follows, and covers this
            image = self._disk.image() if kind == "kill" else self._disk.image_after_power_loss(random)
            found.append(Crash(f"{kind} at {number} ({write or 'the end'})", image, dict(heard)))
            waiting.remove(number)

        def decide(write):
            for number in sorted(waiting & {next(counter)} if write else waiting):
                crash(number, write)

        with self._attempt(decide, heard):
            assert "done" in heard, heard
        return found

    def recover(self, crash):
        with _noting(crash.label):
            self._disk.put_back(crash.image)
            with self._server:
                self._check(crash.heard)

    def fail(self, number, course=None):
        """Returns whether the run had such a write."""
        random, heard, images = self._random(number), {}, []
        course = course or random.choices(COURSES, [1 if each.is_killed else 3 for each in COURSES])[0]
        outage, is_killed = Outage(number, course, self._root, random), course.is_killed

        def decide(write):
            if write is None and is_killed:
                images.append(self._disk.image())
            return write and outage.error_for(write)

        with _noting(outage):
            with self._attempt(decide, heard) as is_up:
                if is_up and not is_killed:
                    self._check(heard)
            if is_killed or not is_up:
                heard.pop("refusal", None)  # it excuses nothing after a restart
                self.recover(Crash("then a kill", images[0] if images else self._disk.image(), heard))
        return bool(outage.failed)

    @contextmanager
    def _attempt(self, decide, heard):
        """Do the operation while `decide` rules the disk. Yields whether the server is up."""
        self._disk.put_back(self._pristine)
        self._disk.follow_syncs()
        with ExitStack() as stack:
            is_up = not self._operation.is_start and stack.enter_context(self._server)
            with self._disk.deciding(decide):
                try:
                    is_up = is_up or stack.enter_context(self._server)
                    self._operation.act(self._server, heard)
                    heard["done"] = True
                except (Refused, RespoolError) as refusal:
                    heard["refusal"] = str(refusal)
            yield is_up

    def _check(self, heard):
        self._operation.check(self._server, heard, self._before, self._after)
        self._operation.go_on(self._server)
        report = self._server.do("/api/doctor")
        assert report["ok"], report

    def _random(self, number):
        return Random(f"{self._seed} {number}")


@contextmanager
def _noting(label):
    try:
        yield
    except Exception as failure:
        failure.add_note(str(label))
        raise
