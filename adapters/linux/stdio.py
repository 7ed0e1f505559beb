"""Carry a program's standard streams, byte for byte, without handing it anything of the host's.

With a descriptor of a file it could chmod or reopen the file, with a directory's it could walk out of
its root, and a socket it could connect elsewhere. So it gets only anonymous pipes and its own terminal.
A pipe can be reopened the other way through /proc, so not even that passes as stdin: a shell may be
reading its script from it.
"""

import contextlib
import fcntl
import os
import select
import stat
import sys
import termios
import threading
from collections.abc import Sequence
from typing import Self

from adapters.linux.evidence import identity
from adapters.linux.syscalls import tee
from policy.errors import Code, Refusal

CHUNK = 1 << 16
# A program that has read this much of a pipe is taken to want all of it, and is fed faster.
EXACT_BYTES = 1 << 20


class Relay:
    """`inner` is what the program gets for each of `outer`. Leave the context once it has ended."""

    def __init__(self, outer: Sequence[int], terminal: int | None = None) -> None:
        self.inner: list[int] = []
        self._lent: list[int] = []
        self._threads: list[threading.Thread] = []
        self._ended = os.eventfd(0)
        self._failure: OSError | None = None
        for number, fd in enumerate(outer):
            if terminal is not None and os.isatty(fd):
                self.inner.append(terminal)
            elif number and os.readlink(f"/proc/self/fd/{fd}").startswith("pipe:"):
                self.inner.append(fd)
            elif number == 2 and identity(fd) == identity(outer[1]):
                # One pipe for `>log 2>&1` keeps the order of the lines.
                self.inner.append(self.inner[1])
            else:
                read, write = os.pipe()
                self.inner.append(write if number else read)
                self._lent.append(self.inner[-1])
                work, ends = (self._drain, (read, fd)) if number else (self._feed, (fd, write))
                self._threads.append(threading.Thread(target=work, args=ends, daemon=True))

    def start(self) -> None:
        """Call it once the program has its descriptors."""
        while self._lent:
            os.close(self._lent.pop())
        for thread in self._threads:
            if thread.ident is None:
                thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        os.eventfd_write(self._ended, 1)
        self.start()
        for thread in self._threads:
            thread.join()
        os.close(self._ended)
        # The program's last writes reached our pipe, so it cannot know that they were lost.
        if self._failure and not kind:
            raise Refusal(
                Code.OUTPUT_LOST,
                f"the program ran, but its output could not be written: {self._failure.strerror}",
                hint="check the file that it is redirected to, and the room there",
            )

    def _feed(self, source: int, pipe: int) -> None:
        os.set_blocking(pipe, False)
        # Our own read end: through it we learn how much the program left unread.
        unread = os.open(f"/proc/self/fd/{pipe}", os.O_RDONLY)
        data, taken, mode = b"", 0, os.fstat(source).st_mode
        with contextlib.suppress(OSError):
            if stat.S_ISFIFO(mode):
                self._feed_exactly(source, pipe)
            while self._ready(
                *((pipe, select.POLLOUT) if data else (source, select.POLLIN)), to_the_end=False
            ):
                if data:
                    data = data[os.write(pipe, data) :]
                elif not (data := os.read(source, CHUNK)):
                    break
                else:
                    taken += len(data)
        os.close(pipe)
        if stat.S_ISREG(mode):
            # Whoever reads the file next carries on where the program stopped.
            self._ready(self._ended, select.POLLIN, to_the_end=True)
            os.lseek(source, -min(taken, _waiting(unread) + len(data)), os.SEEK_CUR)
        os.close(unread)

    def _feed_exactly(self, source: int, pipe: int) -> None:
        """Take from `source` only what the program has read, and leave the rest for whoever reads next."""
        # With room for one buffer, the pipe is writable exactly when it is empty.
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1)
        taken = 0
        with open(os.devnull, "wb", buffering=0) as nowhere:
            while taken < EXACT_BYTES and self._ready(source, select.POLLIN, to_the_end=False):
                try:
                    if not (shown := tee(source, pipe, CHUNK)):
                        return
                except BlockingIOError:
                    shown = 0
                self._ready(pipe, select.POLLOUT, to_the_end=False)
                with contextlib.suppress(BlockingIOError):
                    read = max(0, shown - _waiting(pipe))
                    taken += os.splice(source, nowhere.fileno(), read, flags=os.SPLICE_F_NONBLOCK)
        # Refused if the account has too many pipes; then it is only slower.
        with contextlib.suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, CHUNK)

    def _drain(self, pipe: int, sink: int) -> None:
        # If the sink fails the pipe closes, and the program meets the failure at its next write.
        try:
            while self._ready(pipe, select.POLLIN, to_the_end=True) and (data := os.read(pipe, CHUNK)):
                write_all(sink, data)
        except ConnectionError:
            pass  # The reader has left, as `head` does.
        except OSError as error:
            self._failure = error
        os.close(pipe)

    def _ready(self, fd: int, event: int, *, to_the_end: bool) -> bool:
        poller = select.poll()
        poller.register(self._ended, select.POLLIN)
        poller.register(fd, event)
        ready = dict(poller.poll())
        return fd in ready and (to_the_end or self._ended not in ready)


def _waiting(pipe: int) -> int:
    """The bytes in a pipe. The program may have put some there itself."""
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)


def write_all(fd: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(fd, view) :]
        except BlockingIOError:
            # Whoever shares the descriptor has made it non-blocking.
            poller = select.poll()
            poller.register(fd, select.POLLOUT)
            poller.poll()
