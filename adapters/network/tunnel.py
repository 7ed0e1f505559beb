"""Carry bytes both ways between two sockets."""

import contextlib
import select
import socket

from msgspec import Struct

from adapters.network import limits
from adapters.network.connections import Connection
from adapters.network.server_name import ALERT, opening_passes
from policy.errors import Refusal


class _Flow(Struct):
    """One direction. It reads only when all that it read before has been written."""

    source: socket.socket
    sink: socket.socket
    # While set, bytes gather in `opening` until they are known not to be TLS for another host.
    host: str | None = None
    opening: bytes = b""
    pending: bytes | memoryview = b""
    count: int = 0
    ended: bool = False

    def take(self, data: bytes) -> None:
        if self.host and data:
            self.opening += data
            if not opening_passes(self.opening, self.host):
                return
            data, self.opening, self.host = self.opening, b"", None
        self.pending = data

    def advance(self) -> None:
        with contextlib.suppress(BlockingIOError):
            if not self.pending:
                data = self.source.recv(limits.CHUNK)
                if not data:
                    self.ended = True
                    # Only this direction: a client that has finished sending may still await its answer.
                    self.sink.shutdown(socket.SHUT_WR)
                self.take(data)
            if self.pending:
                written = self.sink.send(self.pending)
                self.count += written
                self.pending = memoryview(self.pending)[written:] if written < len(self.pending) else b""

    @property
    def wait(self) -> tuple[int, int]:
        return (self.sink.fileno(), select.POLLOUT) if self.pending else (self.source.fileno(), select.POLLIN)


def relay(
    connection: Connection,
    server: socket.socket,
    *,
    host: str | None = None,
    from_client: bytes = b"",
    from_server: bytes = b"",
    inward: bool = False,
) -> None:
    """Relay until both sides end. With `host`, TLS must name it. `inward`: the server is the sandbox."""
    client = connection.client
    client.setblocking(False)
    server.setblocking(False)
    up, down = _Flow(client, server, host), _Flow(server, client, pending=from_server)
    try:
        up.take(from_client)
        while flows := [flow for flow in (up, down) if not flow.ended]:
            for flow in _ready(flows):
                connection.require_live()
                _advance(flow)
    except Refusal:
        with contextlib.suppress(OSError):
            client.send(ALERT)
        raise
    finally:
        connection.sent, connection.received = (down.count, up.count) if inward else (up.count, down.count)


def _advance(flow: _Flow) -> None:
    try:
        flow.advance()
    except OSError:
        if not (flow.pending or flow.ended):
            raise
        # The sink stopped listening, but what it said before that must still be delivered.
        flow.ended = True


def _ready(flows: list[_Flow]) -> list[_Flow]:
    waits: dict[int, int] = {}
    for fd, event in (flow.wait for flow in flows):
        waits[fd] = waits.get(fd, 0) | event
    poller = select.poll()
    for fd, events in waits.items():
        poller.register(fd, events)
    ready = dict(poller.poll(limits.IDLE_SECONDS * 1000))
    if not ready:
        raise TimeoutError
    broken = select.POLLERR | select.POLLHUP
    return [flow for flow in flows if ready.get(flow.wait[0], 0) & (flow.wait[1] | broken)]
