"""Images of a folder: what is in it now, what a loss of power could leave of that, and putting one back."""

import os
import shutil
import stat
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

SECTOR = 512


@dataclass(frozen=True)
class Image:
    """`content` is a file's bytes, a link's target, or a folder's images by name."""

    inode: int
    mode: int
    content: bytes | Path | dict


def image_of(path):
    status = path.lstat()
    if stat.S_ISDIR(status.st_mode):
        content = {}
        for child in path.iterdir():
            with suppress(FileNotFoundError):  # git is another process, and does not wait for us
                content[child.name] = image_of(child)
    else:
        content = path.readlink() if stat.S_ISLNK(status.st_mode) else path.read_bytes()
    return Image(status.st_ino, stat.S_IMODE(status.st_mode), content)


def put_back(image, path):
    """What is there keeps its inode, by which a server tells its own files from a copy of them."""
    if isinstance(image.content, Path):
        path.symlink_to(image.content)
        return
    if isinstance(image.content, dict):
        path.mkdir(exist_ok=True)
        for entry in list(os.scandir(path)):
            is_folder, wanted = entry.is_dir(follow_symlinks=False), image.content.get(entry.name)
            if entry.is_symlink() or not (
                wanted and isinstance(wanted.content, dict if is_folder else bytes)
            ):
                (shutil.rmtree if is_folder else os.unlink)(entry.path)
        for name, child in image.content.items():
            put_back(child, path / name)
    elif not path.exists() or path.read_bytes() != image.content:
        path.write_bytes(image.content)
    path.chmod(image.mode)


def after_power_loss(now, synced, random):
    """`synced` has, by inode, the last synced image of all that has changed since.

    A folder keeps all or none of its changes of names, and a file any of its sectors.
    """
    latest = {each.inode: each for each in _all_in(now)}

    def surviving(image):
        new = latest.get(image.inode, image)
        old = synced.get(image.inode, new)
        if isinstance(new.content, dict):
            names = random.choice([old, new]).content
            return replace(new, content={name: surviving(child) for name, child in sorted(names.items())})
        if old is new:
            return new
        return replace(random.choice([old, new]), content=_mixed(old.content, new.content, random))

    return surviving(now)


def _all_in(image):
    yield image
    for child in image.content.values() if isinstance(image.content, dict) else ():
        yield from _all_in(child)


def _mixed(old, new, random):
    size, share_lost = len(random.choice([old, new])), random.choice([0.02, 0.5, 1])
    # An end that was added may be left as zeros. One that was cut off is either gone or whole.
    old, new = old.ljust(size, b"\0"), new + old[len(new) :]
    sectors = (
        (old if random.random() < share_lost else new)[at : at + SECTOR] for at in range(0, size, SECTOR)
    )
    return b"".join(sectors)[:size]
