"""Limits on a whole process tree, in a cgroup beneath our own, where that is ours to manage."""

import contextlib
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from adapters.linux.evidence import mounts_of

_PREFIX = "govern-"
# The file that holds each limit, and the one that keeps swap from getting round it, in v2 and in v1.
_LIMIT_FILES = {"memory": ("memory.max", "memory.limit_in_bytes"), "pids": ("pids.max",)}
_MEMORY_EVENTS = ("memory.events", "memory.oom_control")
_V2_SWAP, _V1_SWAP = "memory.swap.max", "memory.memsw.limit_in_bytes"


def available(controller: str) -> bool:
    """Tried for real: systemd accepts a limit silently where its controller is missing."""
    try:
        Cgroup("probe", {controller: 1 << 22}).remove()
    except OSError:
        return False
    return True


class Cgroup:
    def __init__(self, name: str, limits: Mapping[str, int]) -> None:
        self._directories: set[Path] = set()
        try:
            for controller, value in limits.items():
                directory = _parent(controller) / f"{_PREFIX}{os.getpid()}-{name}"
                directory.mkdir(exist_ok=True)
                self._directories.add(directory)
                _limit(directory, controller, value)
        except OSError:
            self.remove()
            raise

    def add(self, pid: int) -> None:
        for directory in self._directories:
            _write(directory / "cgroup.procs", pid)

    def starved(self) -> int:
        """How many processes the kernel has killed for want of memory."""
        files = [directory / name for directory in self._directories for name in _MEMORY_EVENTS]
        lines = [line for file in files if file.exists() for line in file.read_text().splitlines()]
        return sum(int(line.split()[1]) for line in lines if line.startswith("oom_kill "))

    def remove(self) -> None:
        for directory in self._directories:
            with contextlib.suppress(OSError):
                directory.rmdir()


def _limit(directory: Path, controller: str, value: int) -> None:
    names = _LIMIT_FILES[controller]
    _write(directory / next((name for name in names if (directory / name).exists()), names[0]), value)
    for name, swap in ((_V2_SWAP, 0), (_V1_SWAP, value)) if controller == "memory" else ():
        if (directory / name).exists():
            _write(directory / name, swap)


@cache
def _own() -> dict[str, Path]:
    """Where this process started out, for each v1 controller; "" stands for v2."""
    mounts = mounts_of(os.getpid())
    found = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controller, path = line.split(":", 2)
        for mount in mounts:
            v1 = mount.filesystem == "cgroup" and mount.target.endswith(f"/{controller}")
            if (v1 if controller else mount.filesystem == "cgroup2") and Path(path).is_relative_to(
                mount.root
            ):
                found[controller] = mount.target / Path(path).relative_to(mount.root)
    return found


@cache
def _parent(controller: str) -> Path:
    parent = _own().get(controller) or _delegated(controller)
    for stale in parent.glob(f"{_PREFIX}*-*"):
        if not Path("/proc", stale.name.split("-")[1]).exists():
            with contextlib.suppress(OSError):
                stale.rmdir()
    return parent


def _delegated(controller: str) -> Path:
    own = _own().get("")
    if own is None or controller not in (own / "cgroup.controllers").read_text().split():
        raise FileNotFoundError(controller)
    # In v2 a cgroup with limited children can hold no process, so we step into a leaf. Only if it is all ours.
    residents = (own / "cgroup.procs").read_text().split()
    if residents == [str(os.getpid())]:
        leaf = own / f"{_PREFIX}{os.getpid()}-supervisor"
        leaf.mkdir(exist_ok=True)
        _write(leaf / "cgroup.procs", os.getpid())
    elif residents:
        raise PermissionError(own)
    _write(own / "cgroup.subtree_control", f"+{controller}")
    return own


def _write(path: Path, value: object) -> None:
    with open(os.open(path, os.O_WRONLY), "wb", buffering=0) as file:
        file.write(str(value).encode())
