"""One process, held by descriptor, so that a reused pid is never mistaken for it."""

import contextlib
import os
import select
import signal
import socket
import struct

# struct ucred: pid, uid and gid.
CREDENTIALS = struct.Struct("iII")


class Process:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.pidfd = os.pidfd_open(pid)

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.pidfd, number)

    def ended(self, wait: float | None = 0) -> bool:
        return readable(self.pidfd, wait)

    def close(self) -> None:
        os.close(self.pidfd)


def readable(fd: int, wait: float | None) -> bool:
    poller = select.poll()
    poller.register(fd, select.POLLIN)
    return bool(poller.poll(None if wait is None else wait * 1000))


def peer_credentials(connection: socket.socket) -> tuple[int, ...]:
    return CREDENTIALS.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size))
