"""A mount namespace for one test, so that the machine never sees what it mounts."""

import contextlib
import ctypes
import os
import subprocess

CLONE_FS, CLONE_NEWNS = 0x200, 0x20000


def libc(name, *args):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*args):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), name)


@contextlib.contextmanager
def own_mounts():
    """The calling thread moves there, and whatever it starts. It needs root."""
    with open("/proc/thread-self/ns/mnt") as original, contextlib.chdir("/"):
        libc("unshare", CLONE_NEWNS)
        try:
            subprocess.run(["mount", "--make-rprivate", "/"], check=True)
            yield
        finally:
            # No thread that the test started may share the root that is about to change.
            libc("unshare", CLONE_FS)
            libc("setns", original.fileno(), CLONE_NEWNS)
