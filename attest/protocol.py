"""What a supervisor and the external attester say to each other."""

from typing import Literal

from pydantic import ValidationError

from attest.envelope import MAX_ENVELOPE_BYTES
from attest.statement import Challenge, Part
from policy.errors import Breach, Code, Overdue, Refusal
from policy.text import portable


class _Request(Part):
    version: Literal[1]
    challenge: Challenge


class _Cause(Part):
    code: str
    message: str


class _Declined(Part):
    error: _Cause


def encode_request(challenge: Challenge) -> bytes:
    return _Request(version=1, challenge=challenge).model_dump_json().encode()


def parse_request(request: bytes) -> Challenge:
    if len(request) > MAX_ENVELOPE_BYTES:
        raise Breach(Code.ATTESTATION_REFUSED, f"the request is larger than {MAX_ENVELOPE_BYTES} bytes")
    try:
        return _Request.model_validate_json(request).challenge
    except ValidationError:
        raise Breach(Code.ATTESTATION_REFUSED, "the request is not a challenge of version 1") from None


def encode_refusal(refusal: Refusal) -> bytes:
    return (
        _Declined(error=_Cause(code=refusal.code, message=portable(refusal.message)))
        .model_dump_json()
        .encode()
    )


def document_in(answer: bytes) -> bytes:
    """The answer, for the verifier to judge, unless the attester declined."""
    try:
        cause = _Declined.model_validate_json(answer).error
    except ValidationError:
        return answer
    if cause.code == Code.ATTESTATION_MISSING:
        raise Overdue(Code.ATTESTATION_MISSING, f"the external attester could not answer: {cause.message}")
    raise Breach(Code.ATTESTATION_REFUSED, f"the external attester refused: {cause.message}")
