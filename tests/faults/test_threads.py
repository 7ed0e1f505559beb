import socket
import threading

from adapters.linux.acceptor import Acceptor


def test_the_broker_goes_on_after_a_thread_cannot_be_started(monkeypatch):
    def exhausted(thread):
        monkeypatch.undo()
        raise RuntimeError("can't start new thread")

    def answer():
        with socket.create_connection(listener.getsockname(), timeout=5) as client:
            return client.recv(16)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        acceptor = Acceptor(listener, lambda client: client.sendall(b"served"), 1)
        monkeypatch.setattr(threading.Thread, "start", exhausted)
        assert [answer(), answer()] == [b"", b"served"]
        acceptor.close()
