"""Keys, and an attester of the test's own that says whatever it is told to."""

import json
import os
import socket
import sys
import threading
from datetime import UTC, datetime
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from adapters.linux.evidence import boot_id, gather
from adapters.storage.key_files import public_pem
from adapters.storage.trusted_keys import _Store
from attest.envelope import seal
from attest.protocol import parse_request
from attest.statement import state
from attest.trust import TrustedKey
from policy.decoding import encode

# A `govern` that renews, and runs out of patience, sooner. It verifies no less.
_HURRIED = (
    "import governor.watchdog as w; w.TICK_SECONDS, w.RENEW_SECONDS, w.GRACE_SECONDS = 0.2, 0.5, {}; "
    "import governor.cli as m; m.main()"
)


def hurried(grace=30):
    return [sys.executable, "-Ic", _HURRIED.format(grace)]


def trust(person, name="fixture", **scope):
    """A new key that this person trusts, in place of any other. Quicker than `govern attest keys add`."""
    key = Ed25519PrivateKey.generate()
    store = _Store(version=1, keys=(TrustedKey.of(name, key.public_key(), **scope),))
    person.write(person.config / "trusted-keys.json", encode(store))
    return key


def public_file(person, key, name="key.pub"):
    return str(person.write(person.home / name, public_pem(key.public_key())))


def lockdown_code(person):
    return person.json("lockdown", "status")["code"]


def changed(statement, **fields):
    """A statement with other values in its predicate. A dict is merged into the one that is there."""
    said = statement["predicate"]
    merged = {name: said[name] | new if isinstance(new, dict) else new for name, new in fields.items()}
    return statement | {"predicate": said | merged}


class ScriptedAttester:
    """The person's external attester. `answer` turns the true statement into what is sent."""

    def __init__(self, person, **scope):
        self.key = trust(person, **scope)
        self.answer = self.sign
        self.sent = []
        path = person.base / "attester.sock"
        person.configure(f'[attestation]\nattester = "external"\nsocket = "{path}"\n')
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        path.chmod(0o666)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def sign(self, statement, key=None):
        return seal(json.dumps(statement).encode(), key or self.key).encode()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()

    def _serve(self):
        while True:
            try:
                connection, _ = self._listener.accept()
            except OSError:
                return
            with connection, connection.makefile("rb") as stream:
                start, (pidfd,), _, _ = socket.recv_fds(connection, 1, 1)
                pid = int(Path(f"/proc/self/fdinfo/{pidfd}").read_text().partition("Pid:")[2].split()[0])
                os.close(pidfd)
                challenge = parse_request(start + stream.read())
                truth = state(challenge, gather(pid), boot_id(), "external", datetime.now(UTC))
                if (document := self.answer(json.loads(truth))) is not None:
                    self.sent.append(document)
                    connection.sendall(document + b"\n")
