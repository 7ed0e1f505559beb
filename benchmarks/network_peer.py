"""The mock server and the measuring client of network.py. Only the standard library is at hand inside."""

import base64
import contextlib
import os
import socket
import statistics
import sys
import threading
import time
from collections.abc import Callable
from urllib.parse import unquote, urlsplit

MIB = 1 << 20
BULK = 512
REQUESTS = 300
STREAMS = 200
MOCK = urlsplit(f"//{sys.argv[2]}")
PROXY = urlsplit(os.environ.get("HTTP_PROXY", ""))
_login = base64.b64encode(unquote(f"{PROXY.username}:{PROXY.password}").encode()).decode()
HEADERS = f"Host: {MOCK.netloc}\r\n" + (f"Proxy-Authorization: Basic {_login}\r\n" if PROXY.username else "")
BLOCK = bytes(MIB)
SCRATCH = bytearray(MIB)


def read_until(sock: socket.socket, *endings: bytes) -> bytes:
    data = b""
    while not data.endswith(endings):
        chunk = sock.recv(65536)
        if not chunk:
            raise ConnectionError(data)
        data += chunk
    return data


def discard(sock: socket.socket, size: int) -> None:
    while size:
        count = sock.recv_into(SCRATCH, min(size, MIB))
        if not count:
            raise ConnectionError("the stream ended early")
        size -= count


def answer(sock: socket.socket) -> None:
    with sock, contextlib.suppress(OSError):
        # Left to itself, the kernel queues megabytes for each stream, until the machine's TCP memory is gone.
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, MIB // 4)
        while True:
            path = read_until(sock, b"\r\n\r\n").split()[1]
            while path == b"/endless":
                sock.sendall(BLOCK)
            sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello")
            if path == b"/sink":
                discard(sock, BULK * MIB)
                sock.sendall(b"done")


def serve() -> None:
    listener = socket.create_server((MOCK.hostname, MOCK.port), backlog=512)
    print("ready", flush=True)
    while True:
        threading.Thread(target=answer, args=(listener.accept()[0],), daemon=True).start()


def connect(url: str = "") -> socket.socket:
    peer = urlsplit(url) if url else PROXY if PROXY.netloc else MOCK
    return socket.create_connection((peer.hostname, peer.port))


def tunnel() -> socket.socket:
    sock = connect()
    if PROXY.netloc:
        sock.sendall(f"CONNECT {MOCK.netloc} HTTP/1.1\r\n{HEADERS}\r\n".encode())
        head = read_until(sock, b"\r\n\r\n")
        assert b" 200 " in head, head
    return sock


def get(sock: socket.socket, target: str) -> socket.socket:
    sock.sendall(f"GET {target} HTTP/1.1\r\n{HEADERS}\r\n".encode())
    read_until(sock, b"\r\n\r\nhello", b"hello\r\n0\r\n\r\n")
    return sock


def endless() -> socket.socket:
    sock = tunnel()
    sock.sendall(b"GET /endless HTTP/1.1\r\n\r\n")
    return sock


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def latency(job: Callable[[], object]) -> float:
    return statistics.median(seconds(job) for _ in range(REQUESTS)) * 1000


def upload(sock: socket.socket) -> None:
    for _ in range(BULK):
        sock.sendall(BLOCK)
    read_until(sock, b"done")


def work(job: str, streams: list[socket.socket]) -> float:
    url = f"http://{MOCK.netloc}/" if PROXY.netloc else "/"
    match job.split():
        case ["request"]:
            return latency(lambda: get(connect(), url).close())
        case ["tunnel"]:
            return latency(lambda: get(tunnel(), "/").close())
        case ["service"]:
            return latency(lambda: get(connect(os.environ["ANTHROPIC_BASE_URL"]), "/").close())
        case ["kept"]:
            with connect() as sock:
                return latency(lambda: get(sock, url))
        case ["download"]:
            with endless() as sock:
                return BULK / seconds(lambda: discard(sock, BULK * MIB))
        case ["upload"]:
            with get(tunnel(), "/sink") as sock:
                return BULK / seconds(lambda: upload(sock))
        case ["open"]:
            streams += (endless() for _ in range(STREAMS))
            for sock in streams:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, MIB // 8)
        case ["read", count]:
            for sock in streams * int(count):
                discard(sock, MIB)
        case ["close"]:
            while streams:
                streams.pop().close()
    return len(streams)


if __name__ == "__main__":
    if sys.argv[1] == "server":
        serve()
    socket.setdefaulttimeout(60)
    opened: list[socket.socket] = []
    for line in sys.stdin:
        print(work(line, opened))
