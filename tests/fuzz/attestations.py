"""Envelopes as anyone might send them, and statements as a faulty holder of a trusted key might sign them."""

import base64
import contextlib
import json
from datetime import UTC, datetime, timedelta

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from attest.chain import START, draft
from attest.document import check_document
from attest.envelope import seal
from attest.host import state_host
from attest.protocol import document_in, encode_request, parse_request
from attest.receipt import draw_up, sign_receipt
from attest.statement import LIFETIME, challenge_for, state
from attest.trust import Format, TrustedKey, public_keys
from attest.verifier import verify
from policy.errors import Breach
from support import ledgers
from support.evidence import PLAN, SANDBOX
from support.tiber import tiber_document

KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
KEYS = [TrustedKey.of("fixture", KEY.public_key(), format=format) for format in Format]
NOW = datetime(2030, 1, 1, tzinfo=UTC)
CHALLENGE = challenge_for(PLAN, "fresh")
_RUN = [ledgers.started(), ledgers.verdict("1"), ledgers.launch("1"), ledgers.denial(), ledgers.ended()]

STATEMENTS = [
    state(CHALLENGE, SANDBOX, "boot", "external", NOW),
    state_host(PLAN.level, "/work", SANDBOX, "boot", NOW, timedelta(hours=1)),
    sign_receipt(
        draw_up(ledgers.RUN, [draft(each, "then") for each in _RUN], START, alive=False), KEY
    ).payload,
]
ENVELOPES = [
    *(seal(payload, KEY).encode() for payload in STATEMENTS),
    tiber_document(KEY, "fixture", PLAN.level, "/work", NOW).encode(),
]
REQUESTS = [encode_request(CHALLENGE)]


def _claim(document):
    with contextlib.suppress(Breach):
        claim = check_document(document, KEYS, None, None, NOW).claim
        if claim.kind != "tiber":
            return claim
        # Base64 has spare bits, so one signature has several spellings.
        signature = base64.b64decode(claim.content.signature)
        return replace(claim, content=replace(claim.content, signature=signature))


def verified(document):
    with contextlib.suppress(Breach):
        return verify(document, public_keys(KEYS), CHALLENGE, SANDBOX, "boot", NOW)


_SIGNED = [_claim(document) for document in ENVELOPES]


def envelope(data):
    """Without the key, nothing passes but what was signed."""
    claim, passed = _claim(data), verified(data)
    assert claim is None or claim in _SIGNED
    assert passed is None or passed.envelope.payload == STATEMENTS[0]
    return claim is not None


def statement(data):
    """What passes can be shown, and lets a sandbox go only if another reader finds the challenge answered."""
    document = seal(data, KEY).encode()
    claim = _claim(document)
    if claim and claim.kind == "receipt":
        assert all(line.isprintable() for line in claim.content.describe())
    if passed := verified(document):
        said, truth = (
            json.loads(each.decode(errors="replace"), parse_int=float)["predicate"]
            for each in (data, STATEMENTS[0])
        )
        assert all(said[key] == truth[key] for key in ("nonce", "workspace", "level", "boot_id"))
        assert timedelta() < passed.predicate.expires_at - NOW <= LIFETIME
    return claim is not None


def attester(data):
    """Whatever challenge the attester takes, it can answer, and its answer is passed on as it is."""
    with contextlib.suppress(Breach):
        assert document_in(data) == data
    try:
        challenge = parse_request(data)
    except Breach:
        return False
    assert parse_request(encode_request(challenge)) == challenge
    answer = seal(state(challenge, SANDBOX, "boot", "external", NOW), KEY).encode()
    assert verify(document_in(answer), public_keys(KEYS), challenge, SANDBOX, "boot", NOW)
    return True
