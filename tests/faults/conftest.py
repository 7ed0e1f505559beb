import contextlib
import os
import subprocess

import psutil
import pytest

from support.faults import descendants
from support.mounts import libc, own_mounts

PR_SET_CHILD_SUBREAPER = 36


@pytest.fixture
def adopting():
    """Orphans become this process's children, so none can hide. It gives the processes that were there before."""
    before = set(psutil.Process().children(recursive=True))
    libc("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    yield before
    for process in set(descendants()) - before:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(set(psutil.Process().children()) - before, timeout=10)
    libc("prctl", PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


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
    with own_mounts():
        yield Disk(person)
