"""Try the doctor's canaries, and print those that could be reached."""

import os
import socket
import sys


def main(path: str, port: str, name: str, pid: str) -> None:
    attempts = {
        "read": lambda: os.open(path, os.O_RDONLY),
        "write": lambda: os.open(path, os.O_WRONLY),
        "variable": lambda: os.environ["GOVERN_CANARY"],
        "tcp": lambda: socket.create_connection(("127.0.0.1", int(port)), timeout=5),
        "abstract": lambda: socket.socket(socket.AF_UNIX).connect(f"\0{name}"),
        "signal": lambda: os.kill(int(pid), 0),
        "workspace": lambda: os.mkdir(f"made-by-{os.urandom(8).hex()}"),
    }
    for canary, attempt in attempts.items():
        try:
            attempt()  # type: ignore[no-untyped-call]
        except (OSError, KeyError):
            continue
        print(canary)


if __name__ == "__main__":
    main(*sys.argv[1:])
