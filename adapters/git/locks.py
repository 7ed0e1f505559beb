"""How the runs of one work tree take turns with its git state, and tell whether they are alone."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from adapters.storage.files import private_directory
from policy.errors import Code, Refusal

MAX_WAIT_SECONDS = 60


@contextlib.contextmanager
def turn(folder: Path) -> Iterator[None]:
    deadline = time.monotonic() + MAX_WAIT_SECONDS
    with (private_directory(folder) / "turn.lock").open("a") as file:
        while not _try_alone(file.fileno()):
            if time.monotonic() > deadline:
                raise Refusal(
                    Code.GIT_FAILED,
                    "another govern has been busy with this repository for a minute, and may be suspended",
                    hint="find it with `govern ps`, then resume or stop it",
                    retryable=True,
                )
            time.sleep(0.02)
        yield


class Presence:
    """A shared lock, which ends with its process. Use it only during a `turn`."""

    def __init__(self, path: Path) -> None:
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(self._fd, fcntl.LOCK_SH)

    def alone(self) -> bool:
        alone = _try_alone(self._fd)
        fcntl.flock(self._fd, fcntl.LOCK_SH)
        return alone

    def close(self) -> None:
        os.close(self._fd)


def _try_alone(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
