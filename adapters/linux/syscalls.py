"""The system calls that Python 3.11 does not wrap, under the kernel's names."""

import ctypes
import os

CLONE_NEWNS = 0x00020000
CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
PTRACE_SEIZE = 0x4206
PTRACE_INTERRUPT = 0x4207
_MS_RDONLY, _MS_REMOUNT, _MS_BIND = 1, 32, 4096

_libc = ctypes.CDLL(None, use_errno=True)


def setns(fd: int, kinds: int) -> None:
    _check(_libc.setns(fd, kinds))


def ptrace(request: int, tid: int) -> None:
    _check(_libc.ptrace(ctypes.c_long(request), ctypes.c_long(tid), None, None))


def tee(source: int, sink: int, size: int) -> int:
    """Copy from one pipe to another without taking anything out, and without waiting."""
    copied: int = _libc.tee(source, sink, ctypes.c_size_t(size), os.SPLICE_F_NONBLOCK)
    _check(copied)
    return copied


def remount_read_only(path: str) -> None:
    # A user namespace may add a flag, but must repeat those that it inherited. ST_* equal MS_* for these.
    kept = os.statvfs(path).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
    flags = ctypes.c_ulong(_MS_REMOUNT | _MS_BIND | _MS_RDONLY | kept)
    _check(_libc.mount(None, os.fsencode(path), None, flags, None))


def memory_file(data: bytes) -> int:
    """A descriptor from which a child can read `data`."""
    fd = os.memfd_create("govern")
    with open(fd, "wb", closefd=False) as file:
        file.write(data)
    os.lseek(fd, 0, os.SEEK_SET)
    return fd


def _check(result: int) -> None:
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
