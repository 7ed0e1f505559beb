"""The embedded attester's key."""

import base64
import contextlib
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from adapters.storage.files import read_bounded, require_unshared, write_atomically
from adapters.storage.places import Places
from policy.errors import Code, Refusal

MAX_KEY_BYTES = 16 * 1024
# PKCS #8 has one spelling for an Ed25519 key (RFC 8410), so no launch need import a general PEM parser.
_PKCS8 = bytes.fromhex("302e020100300506032b657004220420")
_BEGIN, _END = b"-----BEGIN PRIVATE KEY-----", b"-----END PRIVATE KEY-----"


def embedded_path(places: Places) -> Path:
    return places.state / "keys" / "embedded.pem"


def embedded_key(places: Places) -> Ed25519PrivateKey:
    """The user's own key, made on first use."""
    path = embedded_path(places)
    if not path.exists():
        # Of two first runs, the one that links its key first wins and both read that key.
        with contextlib.suppress(FileExistsError):
            write_atomically(path, private_pem(Ed25519PrivateKey.generate()), replace=False)
    require_unshared(path)
    body = read_bounded(path, MAX_KEY_BYTES).partition(_BEGIN)[2].partition(_END)[0]
    try:
        return Ed25519PrivateKey.from_private_bytes(base64.b64decode(body).partition(_PKCS8)[2])
    except ValueError:
        raise Refusal(
            Code.KEY_INVALID,
            f"{path} is not an unencrypted Ed25519 private key in PEM form",
            hint="it signs the ledger: restore it from a backup, or remove it and run `govern log recover`",
        ) from None


def private_pem(key: Ed25519PrivateKey) -> bytes:
    return b"\n".join((_BEGIN, base64.b64encode(_PKCS8 + key.private_bytes_raw()), _END, b""))
