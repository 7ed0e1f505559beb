"""Verify the attestation of one sandbox. It holds only public keys, and treats every attester alike."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from msgspec import Struct

from attest.envelope import IN_TOTO, Envelope, malformed, parse_envelope
from attest.evidence import Evidence
from attest.statement import LIFETIME, Challenge, SandboxPredicate, SandboxStatement
from policy.decoding import Malformed, Shape, decode
from policy.errors import Breach, Code


class Verified(Struct, frozen=True):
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
    statement = open_statement(envelope, SandboxStatement, "a sandbox attestation")
    said = statement.predicate

    # 4. It holds now, and not for long.
    require_current(said.issued_at, said.expires_at, LIFETIME, now)

    # 5. It answers this challenge.
    if said.nonce != challenge.nonce:
        raise Breach(Code.ATTESTATION_REPLAYED, "the attestation answers another challenge")
    if said.workspace != challenge.workspace:
        raise Breach(
            Code.ATTESTATION_WRONG_WORKSPACE, f"the attestation is for the workspace {said.workspace}"
        )
    if said.level is not challenge.level:
        raise Breach(Code.ATTESTATION_WRONG_LEVEL, f"the attestation is for the level {said.level}")
    # in-toto matches a subject by its digest: its name is optional, and other algorithms are ignored.
    subjects = [f"sha256:{each.digest.get('sha256')}" for each in statement.subject]
    if said.claimed != challenge.claimed or subjects != [challenge.claimed.plan]:
        raise Breach(Code.ATTESTATION_WRONG_PLAN, "the attestation is for another plan")

    # 6. It is about this very sandbox.
    if said.boot_id != boot_id:
        raise Breach(Code.ATTESTATION_WRONG_HOST, "the attestation is from another host, or an earlier boot")
    process = (said.process.pid, said.process.started)
    if process != (evidence.pid, evidence.started) or said.observed.namespaces != evidence.namespaces:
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


def open_statement(envelope: Envelope, shape: type[Shape], expected: str) -> Shape:
    if envelope.payloadType != IN_TOTO:
        raise Breach(Code.ATTESTATION_MALFORMED, "the envelope does not hold an in-toto statement")
    try:
        return decode(envelope.payload, shape)
    except Malformed as error:
        raise malformed(expected, error) from None


def require_current(issued_at: datetime, expires_at: datetime, longest: timedelta, now: datetime) -> None:
    if now < issued_at:
        cause = f"holds only from {issued_at}, and it is now {now}"
    elif now >= expires_at:
        cause = f"expired at {expires_at}, and it is now {now}"
    elif expires_at - issued_at > longest:
        cause = (
            f"lasts until {expires_at}, and none of its kind may last over {longest.total_seconds():.0f} s"
        )
    else:
        return
    raise Breach(Code.ATTESTATION_EXPIRED, f"the attestation {cause}")
