"""HTTP/1.1 messages on a socket, within the limits."""

import contextlib
import select
import socket
import time
from collections.abc import Iterator

import h11

from adapters.network import limits
from adapters.network.connections import Connection
from adapters.network.replies import Rejected
from policy.errors import Code, Refusal

Headers = list[tuple[bytes, bytes]]

_FRAMING = {b"content-length", b"transfer-encoding"}
# These concern one hop. The proxy sets Host itself, and answers Expect itself.
_HOP = frozenset(
    b"connection expect host keep-alive proxy-authenticate proxy-authorization proxy-connection"
    b" te trailer upgrade".split()
)


def header(message: h11.Request | h11.Response, name: bytes) -> bytes:
    return b", ".join(value for key, value in message.headers if key == name)


def without(headers: Headers, names: set[bytes] | frozenset[bytes]) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]


def end_to_end(message: h11.Request | h11.Response) -> Headers:
    """The headers that are passed on, in their own spelling."""
    named = {token.strip() for token in header(message, b"connection").lower().split(b",")}
    return without(message.headers.raw_items(), _HOP | (named - _FRAMING))


def invalid(message: str) -> Refusal:
    return Refusal(Code.REQUEST_INVALID, message, hint="send a well-formed HTTP/1.1 request")


class Client:
    """The sandbox's side of a connection."""

    def __init__(self, sock: socket.socket) -> None:
        self.sock = sock
        self.http = h11.Connection(h11.SERVER, max_incomplete_event_size=limits.MAX_HEAD - 1)
        self._fresh = True

    def request(self) -> h11.Request | None:
        """The next request, or None when the client has no more."""
        deadline = time.monotonic() + limits.HEAD_SECONDS
        try:
            while (event := self._parse()) is h11.NEED_DATA:
                self.sock.settimeout(max(0.001, deadline - time.monotonic()))
                if time.monotonic() > deadline:
                    raise TimeoutError
                self.http.receive_data(self.sock.recv(limits.MAX_HEAD - len(self.http.trailing_data[0])))
        except TimeoutError:
            if not (self._fresh or self.http.trailing_data[0]):
                return None
            message = f"no complete request arrived within {limits.HEAD_SECONDS:g} s"
            raise Rejected(408, Code.PROXY_LIMIT, message, hint="send the request at once") from None
        finally:
            self.sock.settimeout(limits.IDLE_SECONDS)
        self._fresh = False
        if not isinstance(event, h11.Request):
            return None
        if all(header(event, name) for name in _FRAMING):
            raise invalid("the request has both Content-Length and Transfer-Encoding")
        return event

    def body(self) -> Iterator[bytes]:
        if self.http.they_are_waiting_for_100_continue:
            self.send(h11.InformationalResponse(status_code=100, reason=b"Continue", headers=[]))
        while not isinstance(event := self._parse(), h11.EndOfMessage):
            if isinstance(event, h11.Data):
                yield bytes(event.data)
            else:
                self.http.receive_data(self.sock.recv(limits.MAX_HEAD))

    def send(self, event: h11.Event) -> None:
        if data := self.http.send(event):
            self.sock.sendall(data)

    def next_cycle(self) -> bool:
        reusable = self.http.our_state is h11.DONE and self.http.their_state is h11.DONE
        if reusable:
            self.http.start_next_cycle()
        return reusable

    def finish(self, reply: bytes = b"") -> None:
        """Say the last word, and read on briefly: closing on unread bytes would reset the connection."""
        deadline = time.monotonic() + 1
        self.sock.settimeout(1)
        with contextlib.suppress(OSError):
            self.sock.sendall(reply)
            self.sock.shutdown(socket.SHUT_WR)
            while time.monotonic() < deadline and self.sock.recv(limits.CHUNK):
                pass

    def _parse(self) -> object:
        try:
            return self.http.next_event()
        except h11.RemoteProtocolError as error:
            if error.error_status_hint == 431:
                message = f"the request's headers are longer than {limits.MAX_HEAD // 1024} KiB"
                raise Rejected(431, Code.PROXY_LIMIT, message, hint="send fewer or shorter headers") from None
            # h11 goes on to quote the line, which may hold the client's own credentials.
            raise invalid(f"the request is malformed ({str(error).partition(':')[0][:100]})") from None


class Server:
    """The far side of a connection."""

    def __init__(self, connection: Connection, sock: socket.socket) -> None:
        self.sock = sock
        self.http = h11.Connection(h11.CLIENT, max_incomplete_event_size=limits.MAX_HEAD)
        self.reused = False
        self._connection = connection

    def send(self, event: h11.Event) -> bool:
        """False if the server has stopped listening, as it may after an early answer."""
        data = self.http.send(event) or b""
        try:
            if data:
                self.sock.sendall(data)
        except TimeoutError:
            raise
        except OSError:
            self.http.send_failed()
            return False
        self._connection.sent += len(data)
        return True

    def response(self) -> h11.Response:
        while not isinstance(event := self._event(), h11.Response):
            if not isinstance(event, h11.InformationalResponse):
                raise ConnectionResetError("it closed the connection without an answer")
        return event

    def body(self) -> Iterator[bytes]:
        while isinstance(event := self._event(), h11.Data):
            yield bytes(event.data)

    def next_cycle(self) -> bool:
        """Whether it can take another request. Anything to read now means that it has hung up."""
        poller = select.poll()
        poller.register(self.sock, select.POLLIN)
        done = self.http.our_state is h11.DONE and self.http.their_state is h11.DONE
        self.reused = done and not self.http.trailing_data[0] and not poller.poll(0)
        if self.reused:
            self.http.start_next_cycle()
        return self.reused

    def _event(self) -> object:
        try:
            while (event := self.http.next_event()) is h11.NEED_DATA:
                data = self.sock.recv(limits.CHUNK)
                # After a cut, the end of the stream must not pass for the end of the message.
                self._connection.require_live()
                self._connection.received += len(data)
                self.http.receive_data(data)
        except h11.RemoteProtocolError:
            # h11's own words quote the reply, which may echo a key.
            raise ConnectionResetError("its answer was cut short, or is not HTTP") from None
        return event
