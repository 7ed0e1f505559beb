"""Look into a directory that a sandbox could have written, without following a symlink in it."""

import contextlib
import errno
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

MAX_ENTRIES = 200_000
MAX_DEPTH = 64
_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@contextlib.contextmanager
def opened(base: Path, relative: PurePath | str = "", *, create: bool = False) -> Iterator[Path]:
    """A path to the directory `base/relative` that stays true whatever is renamed meanwhile."""
    fd = os.open(base, _DIRECTORY)
    try:
        for part in PurePath(relative).parts:
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(part, dir_fd=fd)
            fd, parent = os.open(part, _DIRECTORY, dir_fd=fd), fd
            os.close(parent)
        yield Path(f"/proc/self/fd/{fd}")
    finally:
        os.close(fd)


def is_plain(base: Path, relative: PurePath | str) -> bool:
    """Whether `base/relative` exists and neither is nor lies behind a symlink."""
    path = PurePath(relative)
    try:
        with opened(base, path.parent) as parent:
            return not (parent / path.name).is_symlink() and (parent / path.name).exists()
    except OSError:
        return False


def fingerprint(base: Path, names: Iterable[str], *, skip: str = "") -> str:
    """A value that changes when a file at or beneath one of `names` does."""
    found: list[object] = []
    for name in map(PurePath, names):
        try:
            with opened(base, name.parent) as parent:
                _collect(f"{parent}/", name.name, str(name), skip, found)
        except OSError as error:
            # What cannot be seen whole may have changed.
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                return os.urandom(16).hex()
    return hashlib.sha256(repr(found).encode()).hexdigest()


def _collect(parent: str, name: str, shown: str, skip: str, found: list[object]) -> None:
    try:
        fd = os.open(parent + name, _DIRECTORY)
    except NotADirectoryError:
        found.append(_identity(shown, os.lstat(parent + name)))
        return
    try:
        for entry in sorted(os.scandir(fd), key=lambda entry: entry.name):
            path = f"{shown}/{entry.name}"
            if len(found) > MAX_ENTRIES or path.count("/") > MAX_DEPTH:
                raise OSError(errno.E2BIG, "Too many entries")
            with contextlib.suppress(FileNotFoundError):
                if not entry.is_dir(follow_symlinks=False):
                    found.append(_identity(path, entry.stat(follow_symlinks=False)))
                elif path != skip:
                    _collect(f"/proc/self/fd/{fd}/", entry.name, path, skip, found)
    finally:
        os.close(fd)


def _identity(path: str, status: os.stat_result) -> str:
    return f"{path} {status.st_ino} {status.st_size} {status.st_ctime_ns}"
