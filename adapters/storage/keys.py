"""Signing keys on disk."""

import contextlib
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from adapters.storage.files import read_bounded, require_unshared, write_atomically
from adapters.storage.places import Places
from policy.errors import Code, Refusal

MAX_KEY_BYTES = 16 * 1024


def embedded_key(places: Places) -> Ed25519PrivateKey:
    """The user's own key, made on first use."""
    path = places.state / "keys" / "embedded.pem"
    if not path.exists():
        # Of two first runs, the one that links its key first wins and both read that key.
        with contextlib.suppress(FileExistsError):
            create_key(path)
    return read_private_key(path)


def create_key(path: Path) -> Ed25519PrivateKey:
    key = Ed25519PrivateKey.generate()
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    write_atomically(path, pem, replace=False)
    return key


def read_private_key(path: Path) -> Ed25519PrivateKey:
    require_unshared(path)
    try:
        key = serialization.load_pem_private_key(read_bounded(path, MAX_KEY_BYTES), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise Refusal(
            Code.KEY_INVALID,
            f"{path} is not an unencrypted Ed25519 private key in PEM form",
            hint="restore the file from a backup, or make a key with `govern attest keys new`",
        )
    return key
