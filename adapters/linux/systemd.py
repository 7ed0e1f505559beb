"""What a service says to systemd, and what it is handed: sd_notify(3) and sd_listen_fds(3)."""

import contextlib
import os
import socket

_FIRST_PASSED = 3


def notify_ready() -> None:
    _notify(b"READY=1")


def notify_alive() -> None:
    _notify(b"WATCHDOG=1")


def passed_listener() -> socket.socket | None:
    """The listening socket that activated this process, if one did."""
    if os.environ.get("LISTEN_PID") != str(os.getpid()) or os.environ.get("LISTEN_FDS") != "1":
        return None
    return socket.socket(fileno=_FIRST_PASSED)


def _notify(state: bytes) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        # A message that is lost is systemd's to notice. It must never hold up or end the watchdog.
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(state, socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)
