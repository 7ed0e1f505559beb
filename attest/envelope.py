"""DSSE envelopes, signed with Ed25519."""

import base64

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Raw, Struct

from policy.decoding import decode, encode
from policy.digest import digest_bytes
from policy.errors import Breach, Code

IN_TOTO = "application/vnd.in-toto+json"
MAX_ENVELOPE_BYTES = 1 << 20
MAX_SIGNATURES = 8


class Signature(Struct, frozen=True):
    keyid: str
    sig: bytes


class Envelope(Struct, frozen=True):
    payload: bytes
    payloadType: str
    signatures: tuple[Signature, ...]

    def signed_by(self, key: Ed25519PublicKey) -> bool:
        message = pre_authentication(self.payloadType, self.payload)
        for signature in self.signatures:
            try:
                key.verify(signature.sig, message)
            except InvalidSignature:
                continue
            return True
        return False

    def encode(self) -> bytes:
        return encode(self)


class _SentSignature(Struct, frozen=True):
    sig: str
    keyid: str = ""


class _Sent(Struct, frozen=True):
    payload: str
    payloadType: str
    # Not yet a list: millions of tiny signatures would be built before they could be counted.
    signatures: Raw


def key_id(key: Ed25519PublicKey) -> str:
    return digest_bytes(key.public_bytes_raw())


def seal(payload: bytes, key: Ed25519PrivateKey, payload_type: str = IN_TOTO) -> Envelope:
    signature = Signature(
        keyid=key_id(key.public_key()), sig=key.sign(pre_authentication(payload_type, payload))
    )
    return Envelope(payload=payload, payloadType=payload_type, signatures=(signature,))


def parse_envelope(document: bytes, limit: int = MAX_ENVELOPE_BYTES) -> Envelope:
    if len(document) > limit:
        raise Breach(Code.ATTESTATION_MALFORMED, f"the envelope is larger than {limit} bytes")
    try:
        sent = decode(document, _Sent)
        if len(sent.signatures) > MAX_ENVELOPE_BYTES:
            raise ValueError(f"its signatures are larger than {MAX_ENVELOPE_BYTES} bytes")
        listed = decode(bytes(sent.signatures), list[_SentSignature])
        if not 0 < len(listed) <= MAX_SIGNATURES:
            raise ValueError(f"it must have from 1 to {MAX_SIGNATURES} signatures")
        signatures = tuple(Signature(each.keyid, _bytes(each.sig)) for each in listed)
        return Envelope(_bytes(sent.payload), sent.payloadType, signatures)
    except ValueError as error:
        raise malformed("a DSSE envelope", error) from None


def malformed(expected: str, error: ValueError) -> Breach:
    return Breach(Code.ATTESTATION_MALFORMED, f"this is not {expected} ({error})")


def _bytes(text: str) -> bytes:
    # DSSE requires verifiers to accept both the standard and the URL-safe alphabet.
    return base64.b64decode(text, altchars=b"-_", validate=True)


def pre_authentication(payload_type: str, payload: bytes) -> bytes:
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
