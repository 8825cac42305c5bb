"""disk.py STORE MOUNT: serves STORE as a disk that keeps the letter case of names and ignores it, as a Mac's does."""

import os
import sys
from collections.abc import Callable, Iterator

from fuse import FUSE, Operations

STORE = sys.argv[1]
FIELDS = ("st_mode", "st_ino", "st_nlink", "st_uid", "st_gid", "st_size")
TIMES = ("st_atime", "st_mtime", "st_ctime")


def stored(path: str) -> str:
    """Where the path leads, with each name spelled as it was when it was made."""
    if os.path.lexists(STORE + path):
        return STORE + path
    above, _, name = path.rpartition("/")
    folder = stored(above)
    siblings = os.listdir(folder) if os.path.isdir(folder) else []
    return f"{folder}/{next((other for other in siblings if other.casefold() == name.casefold()), name)}"


def on_path(call: Callable[..., object]) -> Callable[..., object]:
    return lambda _disk, path, *rest: call(stored(path), *rest)


class Disk(Operations):
    use_ns = True

    chmod = on_path(os.chmod)
    chown = on_path(os.lchown)
    mkdir = on_path(os.mkdir)
    open = on_path(os.open)
    readlink = on_path(os.readlink)
    rmdir = on_path(os.rmdir)
    unlink = on_path(os.unlink)

    def getattr(self, path: str, handle: int | None = None) -> dict[str, int]:
        status = os.fstat(handle) if handle else os.lstat(stored(path))
        times = {name: getattr(status, f"{name}_ns") for name in TIMES}
        return {name: getattr(status, name) for name in FIELDS} | times

    def readdir(self, path: str, _handle: int) -> Iterator[str]:
        yield from (".", "..")
        yield from os.listdir(stored(path))

    def create(self, path: str, mode: int) -> int:
        return os.open(stored(path), os.O_CREAT | os.O_RDWR, mode)

    def symlink(self, path: str, target: str) -> None:
        os.symlink(target, stored(path))

    def link(self, path: str, existing: str) -> None:
        os.link(stored(existing), stored(path))

    def rename(self, old: str, new: str) -> None:
        source, target = stored(old), stored(new)
        respelled = os.path.join(os.path.dirname(target), os.path.basename(new))
        os.rename(source, respelled if source == target else target)

    def utimens(self, path: str, times: tuple[int, int] | None = None) -> None:
        if times:
            os.utime(stored(path), ns=times, follow_symlinks=False)
        else:
            os.utime(stored(path), follow_symlinks=False)

    def truncate(self, path: str, length: int, handle: int | None = None) -> None:
        os.truncate(handle or stored(path), length)

    def read(self, _path: str, size: int, offset: int, handle: int) -> bytes:
        return os.pread(handle, size, offset)

    def write(self, _path: str, data: bytes, offset: int, handle: int) -> int:
        return os.pwrite(handle, data, offset)

    def release(self, _path: str, handle: int) -> None:
        os.close(handle)


if __name__ == "__main__":
    # The kernel takes two spellings for two files, so it may remember nothing of either.
    uncached = {f"{kind}_timeout": 0 for kind in ("entry", "attr", "negative")}
    FUSE(Disk(), sys.argv[2], foreground=True, nothreads=True, use_ino=True, hard_remove=True, **uncached)
