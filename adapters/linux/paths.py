"""Resolve host paths without believing a symlink that a sandbox could have made."""

import errno
import os
from collections.abc import Callable, Iterable

MAX_SYMLINKS = 40


class PlantedLink(OSError):
    """The path passes through a symlink in a place that a sandbox can write, or once could."""


class Resolver:
    def __init__(self, writable: Callable[[str], bool]) -> None:
        self.writable = writable
        # The links passed on the way, so that a sandbox can reach things by their usual names.
        self.links: dict[str, str] = {}

    def resolve(self, path: str) -> str:
        """The canonical path. Raises OSError if it does not exist, and PlantedLink if it cannot be believed."""
        done, pending, links = "", path.split("/")[::-1], dict[str, str]()
        followed = 0
        while pending:
            name = pending.pop()
            if name == "..":
                done = done.rpartition("/")[0]
            elif name not in ("", "."):
                here = f"{done}/{name}"
                target = _link_target(here)
                if target is None:
                    done = here
                    continue
                if self.writable(done or "/"):
                    raise PlantedLink(errno.ELOOP, "a sandbox could have made this symlink", here)
                if (followed := followed + 1) > MAX_SYMLINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
                links[here] = target
                done = "" if target.startswith("/") else done
                pending += target.split("/")[::-1]
        self.links |= links
        return done or "/"

    def find(self, path: str) -> str | None:
        """As `resolve`, for what a sandbox can do without."""
        try:
            return self.resolve(path)
        except OSError:
            return None

    def beyond_reach(self, paths: Iterable[str]) -> list[str]:
        """Those of `paths` that exist, and that no sandbox can have filled or redirected."""
        return [
            path
            for path in paths
            if path[:1] == "/" and (real := self.find(path)) and not self.writable(real)
        ]


def open_exactly(path: str) -> int:
    """A descriptor of what is at this canonical path, even if a symlink is swapped in meanwhile."""
    fd = os.open(path, os.O_PATH)
    if os.readlink(f"/proc/self/fd/{fd}") != path:
        os.close(fd)
        raise PlantedLink(errno.ELOOP, "it passes through a symlink", path)
    return fd


def _link_target(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError as error:
        if error.errno == errno.EINVAL:
            return None
        raise
