"""Verify the attestation of one sandbox. It holds only public keys, and treats every attester alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from pydantic import ValidationError

from attest.envelope import IN_TOTO, Envelope, malformed, parse_envelope
from attest.evidence import Evidence
from attest.statement import LIFETIME, Challenge, Process, SandboxPredicate, SandboxStatement, plan_subject
from policy.errors import Breach, Code


@dataclass(frozen=True)
class Verified:
    """Only `verify` makes one."""

    envelope: Envelope
    key_id: str
    predicate: SandboxPredicate


def verify(
    document: bytes,
    keys: Mapping[str, Ed25519PublicKey],
    challenge: Challenge,
    evidence: Evidence,
    boot_id: str,
    now: datetime,
) -> Verified:
    # 1. It is an envelope, and 2. a trusted key signed it. Nothing in the payload is read before that.
    envelope = parse_envelope(document)
    key_id = signer(envelope, keys)

    # 3. It is a statement about a sandbox.
    if envelope.payloadType != IN_TOTO:
        raise Breach(Code.ATTESTATION_MALFORMED, "the envelope does not hold an in-toto statement")
    try:
        statement = SandboxStatement.model_validate_json(envelope.payload)
    except ValidationError as error:
        raise malformed("a sandbox attestation", error) from None
    said = statement.predicate

    # 4. It holds now, and not for long.
    if not said.issued_at <= now < said.expires_at or said.expires_at - said.issued_at > LIFETIME:
        raise Breach(
            Code.ATTESTATION_EXPIRED,
            f"the attestation holds from {said.issued_at} to {said.expires_at}; it is now {now}, "
            f"and none may last over {LIFETIME.seconds} s",
        )

    # 5. It answers this challenge.
    if said.nonce != challenge.nonce:
        raise Breach(Code.ATTESTATION_REPLAYED, "the attestation answers another challenge")
    if said.workspace != challenge.workspace:
        raise Breach(
            Code.ATTESTATION_WRONG_WORKSPACE, f"the attestation is for the workspace {said.workspace}"
        )
    if said.level is not challenge.level:
        raise Breach(Code.ATTESTATION_WRONG_LEVEL, f"the attestation is for the level {said.level}")
    if said.claimed != challenge.claimed or statement.subject != (plan_subject(challenge.claimed.plan),):
        raise Breach(Code.ATTESTATION_WRONG_PLAN, "the attestation is for another plan")

    # 6. It is about this very sandbox.
    if said.boot_id != boot_id:
        raise Breach(Code.ATTESTATION_WRONG_HOST, "the attestation is from another host, or an earlier boot")
    process = Process(pid=evidence.pid, started=evidence.started)
    if said.process != process or said.observed.namespaces != evidence.namespaces:
        raise Breach(Code.ATTESTATION_WRONG_SANDBOX, "the attestation is for another sandbox")

    return Verified(envelope, key_id, said)


def signer(envelope: Envelope, keys: Mapping[str, Ed25519PublicKey]) -> str:
    """The id of the trusted key that signed the envelope."""
    for key_id, key in keys.items():
        if envelope.signed_by(key):
            return key_id
    # DSSE's key ids are unauthenticated hints: they choose the message here, never the verdict.
    if any(signature.keyid in keys for signature in envelope.signatures):
        raise Breach(Code.ATTESTATION_TAMPERED, "the signature does not match what it signs")
    raise Breach(Code.ATTESTATION_KEY_UNKNOWN, "no trusted key signed this")
