"""A program that enters a network namespace and makes sockets there for the supervisor.

It is a process of its own because one with threads cannot enter a user namespace. It joins neither the
sandbox's mounts nor its process tree, so the sandbox cannot see it. It ends when its channel closes.
"""

import ctypes
import fcntl
import os
import socket
import sys

NS_GET_USERNS = 0xB701


def _enter(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, 0):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def main(network: int) -> None:
    channel = socket.socket(fileno=0)
    # Only in the user namespace that owns the network does an ordinary user have the right to enter it.
    owner = fcntl.ioctl(network, NS_GET_USERNS)
    if not os.path.samestat(os.fstat(owner), os.stat("/proc/self/ns/user")):
        _enter(owner)
    _enter(network)
    channel.send(b"0")
    while request := channel.recv(64):
        family, port = map(int, request.split())
        try:
            with socket.create_server(("127.0.0.1", port)) if port else socket.socket(family) as made:
                socket.send_fds(channel, [b"0"], [made.fileno()])
        except OSError as error:
            channel.send(b"%d" % (error.errno or 0))


if __name__ == "__main__":
    main(int(sys.argv[1]))
