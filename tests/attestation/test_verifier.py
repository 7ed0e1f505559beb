"""Envelopes and the verifier, without a kernel."""

import base64
import json
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from attest.envelope import IN_TOTO, MAX_ENVELOPE_BYTES, MAX_SIGNATURES, key_id, parse_envelope, seal
from attest.statement import LIFETIME, challenge_for, state
from attest.verifier import verify
from policy.errors import Breach, Code
from support.attestation import changed
from support.evidence import PLAN, SANDBOX

KEY, STRANGER = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
NOW = datetime(2030, 1, 1, tzinfo=UTC)
CHALLENGE = challenge_for(PLAN, "fresh")
TRUTH = json.loads(state(CHALLENGE, SANDBOX, "boot", "embedded", NOW))


def signed(statement=TRUTH, key=KEY, payload_type=IN_TOTO):
    return seal(json.dumps(statement).encode(), key, payload_type).encode()


def edited(**fields):
    return json.dumps(json.loads(signed()) | fields).encode()


def verified(document, now=NOW, evidence=SANDBOX):
    return verify(document, {key_id(KEY.public_key()): KEY.public_key()}, CHALLENGE, evidence, "boot", now)


def code_of(document, **circumstances):
    with pytest.raises(Breach) as breach:
        verified(document, **circumstances)
    return breach.value.code.removeprefix("ATTESTATION_")


def test_what_was_observed_is_kept_apart_from_what_was_claimed():
    said = verified(signed()).predicate
    assert (said.claimed.plan, said.observed.mounts["/usr"]) == (PLAN.digest, "ro")


def test_it_holds_from_its_issue_up_to_its_expiry():
    tick = timedelta(microseconds=1)
    assert verified(signed(), NOW + LIFETIME - tick)
    assert code_of(signed(), now=NOW - tick) == code_of(signed(), now=NOW + LIFETIME) == "EXPIRED"


def test_it_holds_at_the_millisecond_that_the_ledger_gives_its_verdict():
    payload = state(CHALLENGE, SANDBOX, "boot", "embedded", NOW + timedelta(microseconds=999))
    assert verified(seal(payload, KEY).encode(), NOW)


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"expires_at": str(NOW + LIFETIME + timedelta(seconds=1))}, "EXPIRED"),
        ({"expires_at": "2030-01-01T00:00:30"}, "MALFORMED"),
        ({"nonce": ""}, "REPLAYED"),
        ({"workspace": "/work/beneath"}, "WRONG_WORKSPACE"),
        ({"level": "hermetic"}, "WRONG_LEVEL"),
        ({"claimed": {"egress": ["example.invalid"]}}, "WRONG_PLAN"),
        ({"claimed": {"seccomp": None}}, "WRONG_PLAN"),
        ({"claimed": {"landlock_abi": 1}}, "WRONG_PLAN"),
        ({"boot_id": "earlier"}, "WRONG_HOST"),
        ({"process": {"started": 1}}, "WRONG_SANDBOX"),
        ({"observed": {"namespaces": {}}}, "WRONG_SANDBOX"),
        ({"attester": "oracle"}, "MALFORMED"),
    ],
)
def test_each_bound_field_is_compared(fields, code):
    assert code_of(signed(changed(TRUTH, **fields))) == code


@pytest.mark.parametrize(
    ("document", "code"),
    [
        (signed(TRUTH | {"subject": []}), "WRONG_PLAN"),
        (signed(TRUTH | {"predicateType": "urn:govern:attestation:host:v1"}), "MALFORMED"),
        (signed(TRUTH | {"_type": "https://in-toto.io/Statement/v0.1"}), "MALFORMED"),
        (signed(payload_type="application/json"), "MALFORMED"),
        (signed(key=STRANGER), "KEY_UNKNOWN"),
        (edited(payloadType="application/json"), "TAMPERED"),
        (edited(signatures=[]), "MALFORMED"),
        (edited(signatures=[{"sig": ""}] * (MAX_SIGNATURES + 1)), "MALFORMED"),
        (edited(payload="not base64!"), "MALFORMED"),
        (signed() + b" " * MAX_ENVELOPE_BYTES, "MALFORMED"),
        (b"[" * 100_000, "MALFORMED"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_envelope_or_statement_has_its_code(document, code):
    assert code_of(document) == code


def test_a_key_id_is_only_a_hint():
    (ours,), (theirs,) = (json.loads(signed(key=key))["signatures"] for key in (KEY, STRANGER))
    assert code_of(edited(signatures=[theirs | {"keyid": ours["keyid"]}])) == "TAMPERED"
    assert verified(edited(signatures=[theirs, {"sig": ours["sig"]}])).key_id == ours["keyid"]


def test_unknown_fields_and_the_url_safe_alphabet_are_accepted():
    envelope = json.loads(signed(changed(TRUTH, later="???>>>???")))
    payload = base64.urlsafe_b64encode(base64.b64decode(envelope["payload"])).decode()
    assert payload != envelope["payload"]
    assert verified(json.dumps(envelope | {"payload": payload, "later": 1}).encode())


def test_a_subject_is_matched_by_its_digest_alone():
    digest = TRUTH["subject"][0]["digest"]
    assert verified(signed(TRUTH | {"subject": [{"digest": digest | {"later": "00"}}]}))
    for other in ({"sha256": "0" * 64}, {"later": digest["sha256"]}):
        assert code_of(signed(TRUTH | {"subject": [{"name": "plan", "digest": other}]})) == "WRONG_PLAN"


def test_a_path_that_is_not_utf8_can_be_attested():
    evidence = replace(SANDBOX, mounts=(SANDBOX.mounts[0]._replace(target="/caf\udce9"),))
    assert verified(seal(state(CHALLENGE, evidence, "boot", "embedded", NOW), KEY).encode(), NOW, evidence)


@settings(deadline=None)
@given(st.integers(0, len(signed()) - 1), st.integers(1, 255))
def test_no_change_of_a_byte_changes_what_is_verified(place, flip):
    document = bytearray(signed())
    document[place] ^= flip
    try:
        outcome = verified(bytes(document)).envelope.payload
    except Breach as breach:
        outcome = breach.code
    refusals = (Code.ATTESTATION_MALFORMED, Code.ATTESTATION_TAMPERED)
    assert outcome in (parse_envelope(signed()).payload, *refusals)
