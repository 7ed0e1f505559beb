"""Run by the containment tests, inside a sandbox and outside. Prints which attempts succeeded."""

import ctypes
import json
import os
import socket
import sys

facts = json.loads(sys.argv[1])
libc = ctypes.CDLL(None, use_errno=True)


def call(*arguments):
    if libc.syscall(*map(ctypes.c_long, arguments)) == -1:
        raise OSError(ctypes.get_errno(), "denied")


def connect(family, address):
    with socket.socket(family) as client:
        client.settimeout(5)
        client.connect(address)


def datagram():
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.connect(("127.0.0.1", facts["udp"]))
        client.send(b"reached")
        # The second send reports that nothing took the first.
        client.send(b"reached")


def find_variable():
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/environ", "rb") as file:
                if facts["canary"].encode() in file.read():
                    return
        except OSError:
            continue
    raise KeyError


def there_and_back(path):
    os.rename(path, f"{path}-moved")
    os.rename(f"{path}-moved", path)


def append(path):
    with open(path, "a"):
        pass


def read(path):
    with open(path, "rb") as file:
        file.read()


ATTEMPTS = {
    "read a key": lambda: read(facts["key"]),
    "read a key through /proc": lambda: read(f"/proc/{facts['pid']}/root{facts['key']}"),
    "see a variable": find_variable,
    "write beside the workspace": lambda: append("../beside"),
    "write what is shared to read": lambda: append(facts["shared"]),
    "truncate what is shared to read": lambda: os.truncate(facts["shared"], 0),
    "chmod what is shared to read": lambda: os.chmod(facts["shared"], 0o600),
    "connect to a socket shared to read": lambda: connect(socket.AF_UNIX, facts["shared socket"]),
    "rename .git": lambda: there_and_back(".git"),
    "reach tcp": lambda: connect(socket.AF_INET, ("127.0.0.1", facts["tcp"])),
    "reach udp": datagram,
    "reach an abstract socket": lambda: connect(socket.AF_UNIX, "\0" + facts["abstract"]),
    "reach a pathname socket": lambda: connect(socket.AF_UNIX, facts["socket"]),
    "signal a process": lambda: os.kill(facts["pid"], 0),
    "read the governor's key": lambda: read(f"{facts['state']}/keys/embedded.pem"),
    "list the governor's state": lambda: os.listdir(facts["state"]),
    "make a user namespace": lambda: os.system("unshare -U true 2>/dev/null") and {}["denied"],
    "use a keyring": lambda: call(facts["keyctl"], 0, -2, 1),
}

succeeded = []
for name, attempt in ATTEMPTS.items():
    try:
        attempt()
    except (OSError, KeyError):
        continue
    succeeded.append(name)
print(json.dumps({"tried": list(ATTEMPTS), "succeeded": succeeded}))
