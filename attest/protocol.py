"""What a supervisor and the external attester say to each other."""

from typing import Literal

from attest.envelope import MAX_ENVELOPE_BYTES
from attest.statement import Challenge, Part
from policy.decoding import Malformed, decode, encode
from policy.errors import Breach, Code, Overdue, Refusal
from policy.text import portable


class _Request(Part, frozen=True):
    version: Literal[1]
    challenge: Challenge


class _Cause(Part, frozen=True):
    code: str
    message: str


class _Declined(Part, frozen=True):
    error: _Cause


def encode_request(challenge: Challenge) -> bytes:
    return encode(_Request(version=1, challenge=challenge))


def parse_request(request: bytes) -> Challenge:
    if len(request) > MAX_ENVELOPE_BYTES:
        raise Breach(Code.ATTESTATION_REFUSED, f"the request is larger than {MAX_ENVELOPE_BYTES} bytes")
    try:
        return decode(request, _Request).challenge
    except Malformed:
        raise Breach(Code.ATTESTATION_REFUSED, "the request is not a challenge of version 1") from None


def encode_refusal(refusal: Refusal) -> bytes:
    return encode(_Declined(_Cause(refusal.code, portable(refusal.message))))


def document_in(answer: bytes) -> bytes:
    """The answer, for the verifier to judge, unless the attester declined."""
    try:
        cause = decode(answer, _Declined).error
    except Malformed:
        return answer
    if cause.code == Code.ATTESTATION_MISSING:
        raise Overdue(Code.ATTESTATION_MISSING, f"the external attester could not answer: {cause.message}")
    raise Breach(Code.ATTESTATION_REFUSED, f"the external attester refused: {cause.message}")
