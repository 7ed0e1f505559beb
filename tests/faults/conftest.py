import contextlib
import ctypes
import os
import subprocess

import psutil
import pytest

from support.faults import descendants

LIBC = ctypes.CDLL(None, use_errno=True)
PR_SET_CHILD_SUBREAPER = 36
CLONE_FS, CLONE_NEWNS = 0x200, 0x20000


def _call(function, *args):
    assert function(*args) == 0, os.strerror(ctypes.get_errno())


@pytest.fixture
def adopting():
    """Orphans become this process's children, so none can hide. It gives the processes that were there before."""
    before = set(psutil.Process().children(recursive=True))
    _call(LIBC.prctl, PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    yield before
    for process in set(descendants()) - before:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(set(psutil.Process().children()) - before, timeout=10)
    _call(LIBC.prctl, PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


class Disk:
    """A small file system that holds the state directory."""

    def __init__(self, person):
        self.path = person.mkdir(person.state.parent)
        self._filler = self.path / "filler"
        owner = f"uid={person.account.pw_uid},gid={person.account.pw_gid}"
        self._mount("-t", "tmpfs", "-o", f"size=8M,mode=700,{owner}", "tmpfs")

    def _mount(self, *words):
        subprocess.run(["mount", *words, self.path], check=True)

    def fill(self, leaving=0):
        self.free()
        room = os.statvfs(self.path)
        self._filler.write_bytes(bytes(max(0, room.f_bavail * room.f_frsize - leaving)))

    def free(self):
        self._filler.unlink(missing_ok=True)

    def allow_files(self, more):
        room = os.statvfs(self.path)
        self.remount(f"nr_inodes={room.f_files - room.f_ffree + more}")

    def remount(self, options):
        self._mount("--options-mode", "ignore", "-o", f"remount,{options}")


@pytest.fixture
def disk(root, person):
    """The test moves into a mount namespace of its own, so the machine never sees the mount."""
    with open("/proc/thread-self/ns/mnt") as original, contextlib.chdir("/"):
        _call(LIBC.unshare, CLONE_NEWNS)
        try:
            subprocess.run(["mount", "--make-rprivate", "/"], check=True)
            yield Disk(person)
        finally:
            # No thread that the test started may share the root that is about to change.
            _call(LIBC.unshare, CLONE_FS)
            _call(LIBC.setns, original.fileno(), CLONE_NEWNS)
