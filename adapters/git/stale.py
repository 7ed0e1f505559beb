"""The ref locks that govern's own git leaves if it is killed. Git never clears them, and they stop every commit."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

from adapters.git.beneath import opened

PACKED_REFS = "packed-refs"
TABLES = "reftable/tables.list"
# A git that is alive lets go of a ref within milliseconds.
PATIENCE_SECONDS = 1


class LockNote:
    """Names what a script is about to lock, and outlives it only if it is killed. Use it during a `turn`."""

    def __init__(self, folder: Path, script_seconds: float) -> None:
        self._path = folder / "locking"
        self._script_seconds = script_seconds

    def write(self, base: Path, names: Iterable[str]) -> None:
        self._path.write_bytes(b"\0".join(map(os.fsencode, [str(base), *names])))

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

    def clear_locks(self) -> None:
        """Remove each named lock that was taken while the killed script could have run, and that nobody lets go."""
        if not self._path.exists():
            return
        first, *names = os.fsdecode(self._path.read_bytes()).split("\0")
        base, since = Path(first), self._path.stat().st_mtime
        found = {
            file: seen
            for name in names
            for file in _locks_for(base, name)
            if (seen := _sighting(base, file)) and 0 <= seen[1] - since <= self._script_seconds
        }
        if found:
            time.sleep(PATIENCE_SECONDS)
        for file, seen in found.items():
            if _sighting(base, file) == seen:
                with contextlib.suppress(OSError), opened(base, file.parent) as parent:
                    (parent / file.name).unlink()
        self.discard()


def _locks_for(base: Path, name: str) -> Iterator[PurePath]:
    if name == PACKED_REFS:
        yield PurePath(f"{name}.new")
    if name.endswith(TABLES):
        # Any change may go on to merge tables, and lock each.
        yield from (lock.relative_to(base) for lock in (base / name).parent.glob("*.ref.lock"))
    yield PurePath(f"{name}.lock")


def _sighting(base: Path, file: PurePath) -> tuple[int, float] | None:
    """Which file has the name, and when it was written."""
    with contextlib.suppress(OSError), opened(base, file.parent) as parent:
        status = (parent / file.name).lstat()
        return status.st_ino, status.st_mtime
    return None
