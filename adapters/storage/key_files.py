"""Keys that a person names, as PEM files from any tool."""

import codecs
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from adapters.storage.files import read_bounded, require_unshared
from adapters.storage.keys import MAX_KEY_BYTES
from policy.errors import Code, Refusal


def read_private_key(path: Path) -> Ed25519PrivateKey:
    pem = _read(path)
    try:
        key = serialization.load_pem_private_key(pem, password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        cause = (
            "holds a public key" if b"PUBLIC KEY" in pem else "is not an unencrypted Ed25519 key in PEM form"
        )
        raise Refusal(
            Code.KEY_INVALID, f"{path} {cause}", hint="give the .pem file from `govern attest keys new`"
        )
    require_unshared(path)
    # Not the group's bit: systemd shares a credential through an ACL, whose mask shows there.
    if path.stat().st_mode & 0o004:
        raise Refusal(Code.PERMISSIONS_UNSAFE, f"others can read {path}", hint=f"run `chmod go-rwx {path}`")
    return key


def read_public_key(path: Path) -> Ed25519PublicKey:
    pem = _read(path)
    try:
        key = serialization.load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        cause = "holds a private key" if b"PRIVATE KEY" in pem else "is not an Ed25519 public key in PEM form"
        raise Refusal(
            Code.KEY_INVALID,
            f"{path} {cause}",
            hint="give the .pub file from `govern attest keys new`, or the output of `openssl pkey -pubout`",
        )
    return key


def public_pem(key: Ed25519PublicKey) -> bytes:
    return key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


def _read(path: Path) -> bytes:
    try:
        pem = read_bounded(path, MAX_KEY_BYTES)
    except OSError as error:
        raise Refusal(
            Code.KEY_INVALID,
            f"{path} cannot be read: {error.strerror}",
            hint="check the path and its permissions",
        ) from None
    if pem.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return pem.decode("utf-16", errors="replace").encode()
    return pem.removeprefix(codecs.BOM_UTF8)
