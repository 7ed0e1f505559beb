"""DSSE envelopes, signed with Ed25519."""

import base64
from typing import Annotated

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, ValidationError

from policy.digest import digest_bytes
from policy.errors import Breach, Code

IN_TOTO = "application/vnd.in-toto+json"
MAX_ENVELOPE_BYTES = 1 << 20
MAX_SIGNATURES = 8


def _decode(value: object) -> object:
    # DSSE requires verifiers to accept both the standard and the URL-safe alphabet.
    return base64.b64decode(value, altchars=b"-_", validate=True) if isinstance(value, str) else value


_Base64 = Annotated[bytes, BeforeValidator(_decode), PlainSerializer(lambda b: base64.b64encode(b).decode())]


class Signature(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    keyid: str = ""
    sig: _Base64


class Envelope(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    payload: _Base64
    payloadType: str
    signatures: tuple[Signature, ...] = Field(min_length=1, max_length=MAX_SIGNATURES)

    def signed_by(self, key: Ed25519PublicKey) -> bool:
        message = _pre_authentication(self.payloadType, self.payload)
        for signature in self.signatures:
            try:
                key.verify(signature.sig, message)
            except InvalidSignature:
                continue
            return True
        return False

    def encode(self) -> bytes:
        return self.model_dump_json().encode()


def key_id(key: Ed25519PublicKey) -> str:
    return digest_bytes(key.public_bytes_raw())


def seal(payload: bytes, key: Ed25519PrivateKey, payload_type: str = IN_TOTO) -> Envelope:
    signature = Signature.model_construct(
        keyid=key_id(key.public_key()), sig=key.sign(_pre_authentication(payload_type, payload))
    )
    return Envelope(payload=payload, payloadType=payload_type, signatures=(signature,))


def parse_envelope(document: bytes, limit: int = MAX_ENVELOPE_BYTES) -> Envelope:
    if len(document) > limit:
        raise Breach(Code.ATTESTATION_MALFORMED, f"the envelope is larger than {limit} bytes")
    try:
        return Envelope.model_validate_json(document)
    except ValidationError as error:
        raise malformed("a DSSE envelope", error) from None


def malformed(expected: str, error: ValidationError) -> Breach:
    first = error.errors()[0]
    where = ".".join(map(str, first["loc"])) or "document"
    return Breach(Code.ATTESTATION_MALFORMED, f"this is not {expected} ({where}: {first['msg']})")


def _pre_authentication(payload_type: str, payload: bytes) -> bytes:
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
