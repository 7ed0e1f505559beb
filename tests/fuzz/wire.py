"""A socket in memory, so that no fuzzed name or address is ever dialled."""

import io


class Wire:
    def __init__(self, data):
        self.incoming = io.BytesIO(data)
        self.sent = bytearray()

    def recv(self, size):
        return self.incoming.read(size)

    def sendall(self, data):
        self.sent += data

    def settimeout(self, seconds):
        pass

    def shutdown(self, how):
        self.incoming = io.BytesIO()
