"""Signed documents of each kind, the keys that may vouch for them, and the attester's protocol."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from attest.chain import START
from attest.document import check_document
from attest.envelope import key_id, parse_envelope, seal
from attest.host import require_this_host, state_host
from attest.protocol import document_in, encode_refusal, encode_request, parse_request
from attest.receipt import Containment, Receipt, sign_receipt
from attest.statement import challenge_for, state
from attest.trust import Format, TrustedKey, admit
from policy.decoding import Malformed, convert, encoded
from policy.errors import Breach, Code, Overdue, Refusal
from policy.levels import Level
from support.decisions import refused
from support.evidence import HOST, PLAN, SANDBOX
from support.tiber import tiber_document, tiber_time

KEY, STRANGER = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
NOW = datetime(2030, 1, 1, tzinfo=UTC)
SECOND, DAY = timedelta(seconds=1), timedelta(days=1)
CHALLENGE = challenge_for(PLAN, "fresh")


def entry(key=KEY, name="ours", **scope):
    return TrustedKey.of(name, key.public_key(), **scope)


def host(ttl=DAY):
    return seal(state_host(Level.NETWORK, "/work", SANDBOX, "boot", NOW, ttl), KEY).encode()


def tiber(key=KEY, name="ours", **changes):
    return tiber_document(key, name, Level.NETWORK, "/work", NOW, **changes).encode()


def receipt(level=Level.NETWORK):
    ran = {"containment": Containment.CONTAINED, "started": "", "status": "", "checkpoint": str(START)}
    return sign_receipt(Receipt(run="r", workspace="/work", level=level, **ran), KEY).encode()


KEYS = [entry(STRANGER, "theirs"), *(entry(format=format) for format in Format)]
DOCUMENTS = {
    "sandbox": seal(state(CHALLENGE, SANDBOX, "boot", "external", NOW), KEY).encode(),
    "host": host(),
    "tiber": tiber(),
    "receipt": receipt(),
}
each_kind = pytest.mark.parametrize("kind", DOCUMENTS)
SIGNATURE = json.dumps(json.loads(host())["signatures"][0]).encode()


def listing(signatures):
    return (
        json.dumps(json.loads(host()) | {"signatures": None}).encode().replace(b": null", b":" + signatures)
    )


def checked(document, keys=KEYS, level=None, workspace=None, now=NOW):
    return check_document(document, keys, level, workspace, now)


def code_of(*args, **options):
    return (refused(checked, *args, **options) or "").removeprefix("ATTESTATION_")


@each_kind
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_document_passes_however_it_was_saved(kind, encoding):
    result = checked(f"\ufeff{DOCUMENTS[kind].decode()}".encode(encoding), KEYS, Level.NETWORK, "/work")
    assert (result.claim.kind, result.key.name) == (kind, "ours")


@each_kind
def test_workspace_level_and_time_are_compared(kind):
    document = DOCUMENTS[kind]
    assert code_of(document, workspace="/work/a") == "WRONG_WORKSPACE"
    assert code_of(document, level=Level.HERMETIC) == "WRONG_LEVEL"
    assert code_of(document, level=Level.WORKSPACE) == ("WRONG_LEVEL" if kind == "tiber" else "")
    for now in (NOW - SECOND, NOW + DAY):
        assert code_of(document, now=now) == ("" if kind == "receipt" else "EXPIRED")


def test_a_receipt_without_a_known_level_satisfies_none():
    assert code_of(receipt("later"), level=Level.HOST_TRUSTED) == "WRONG_LEVEL"


def test_a_sandbox_is_attested_for_a_minute_and_a_host_for_a_day_at_most():
    assert [code_of(DOCUMENTS["sandbox"], now=NOW + n * SECOND) for n in (59, 60)] == ["", "EXPIRED"]
    assert (
        code_of(host(DAY + SECOND)) == code_of(tiber(expiresAt=tiber_time(NOW + DAY + SECOND))) == "EXPIRED"
    )


@each_kind
def test_a_key_vouches_only_within_its_scope(kind):
    document = DOCUMENTS[kind]
    own, other = (Format.TIBER, Format.GOVERN) if kind == "tiber" else (Format.GOVERN, Format.TIBER)
    assert code_of(document, KEYS[:1]) == "KEY_UNKNOWN"
    assert code_of(document, [*KEYS, entry(revoked=True)]) == "KEY_REVOKED"
    assert code_of(document, [*KEYS, entry(STRANGER, revoked=True)]) == ""
    for scope in ({"format": other}, {"levels": (Level.HERMETIC,)}, {"expires_at": NOW}):
        assert code_of(document, [entry(**{"format": own} | scope)]) == "KEY_SCOPE"
    assert code_of(document, [entry(format=own, levels=(Level.NETWORK,), expires_at=NOW + SECOND)]) == ""


def test_a_key_that_was_removed_or_revoked_has_no_standing():
    assert (
        refused(admit, KEYS[:1], key_id(KEY.public_key()), Format.GOVERN, None, NOW)
        is Code.ATTESTATION_KEY_UNKNOWN
    )
    assert [entry(revoked=revoked).state(NOW) for revoked in (False, True)] == ["trusted", "revoked"]


@pytest.mark.parametrize("change", [{"only_for": "/a"}, {"name": ""}, {"name": "a" * 513}, {"ed25519": "00"}])
def test_an_entry_that_is_not_understood_is_not_trusted(change):
    with pytest.raises(Malformed):
        convert(encoded(entry()) | change, TrustedKey)


def test_a_statement_of_an_unknown_kind_is_refused():
    statement = json.loads(parse_envelope(host()).payload) | {"predicateType": "urn:other"}
    assert code_of(seal(json.dumps(statement).encode(), KEY).encode()) == "MALFORMED"


def test_tibers_signature_covers_each_field_and_is_the_named_verifiers():
    rotated = [entry(STRANGER, format=Format.TIBER), *KEYS]
    assert code_of(tiber(nonce="é" * 512), rotated) == code_of(tiber(nonce="a")) == ""
    assert code_of(tiber(STRANGER)) == code_of(tiber().replace(b"/work", b"/else")) == "TAMPERED"
    assert code_of(tiber().replace(b'"signature": "', b'"signature": "!')) == "TAMPERED"


@pytest.mark.parametrize(
    "change",
    [
        {"level": "host-trusted"},
        {"repositoryPath": "work"},
        {"issuedAt": "2030-13-01T00:00:00.000Z"},
        {"expiresAt": "2030-13-01T00:00:00.000Z"},
        {"expiresAt": "2030-01-01T01:00:00Z"},
        {"verifier": " ours"},
        {"nonce": ""},
        {"nonce": "a" * 513},
        {"nonce": "\U0001f600" * 257},
        {"later": 1},
    ],
)
def test_what_tiber_would_not_read_is_malformed(change):
    assert code_of(tiber(**change)) == "MALFORMED"


def test_a_host_attestation_is_for_one_boot_one_set_of_namespaces_and_one_process():
    said, started = checked(host()).claim.content, SANDBOX.started
    assert refused(require_this_host, said, SANDBOX, "boot", started) is None
    for here in (
        (SANDBOX, "other", started),
        (HOST, "boot", started),
        (SANDBOX, "boot", 1),
        (SANDBOX, "boot", None),
    ):
        assert refused(require_this_host, said, *here) is Code.ATTESTATION_WRONG_HOST


def test_the_attester_takes_only_a_challenge_that_it_understands():
    request = encode_request(CHALLENGE)
    assert parse_request(request) == CHALLENGE
    for old, new in ((b'"version":1', b'"version":2'), (PLAN.digest.encode(), b"sha256:00")):
        assert refused(parse_request, request.replace(old, new)) is Code.ATTESTATION_REFUSED


@pytest.mark.parametrize(
    ("code", "kind"), [(Code.ATTESTATION_MISSING, Overdue), (Code.EVIDENCE_MISMATCH, Breach)]
)
def test_only_an_attester_that_could_not_answer_is_waited_for(code, kind):
    with pytest.raises(Breach) as caught:
        document_in(encode_refusal(Refusal(code, "caf\udce9", hint="")))
    assert caught.type is kind


@pytest.mark.parametrize(
    ("read", "limit", "sized"),
    [
        (parse_request, 1 << 20, encode_request(CHALLENGE).ljust),
        (parse_envelope, 1 << 20, host().ljust),
        (checked, 1 << 20, tiber().ljust),
        (checked, 1 << 20, lambda n: listing(b"[%b]" % SIGNATURE.ljust(n - 2))),
        (checked, 8, lambda n: listing(b"[%b]" % b",".join([SIGNATURE] * n))),
        (checked, 32 << 20, lambda n: receipt().decode().ljust(n - 1).encode("utf-16")),
    ],
    ids=["challenge", "envelope", "tiber", "size of signatures", "signatures", "utf-16"],
)
def test_a_document_is_read_up_to_each_limit(read, limit, sized):
    assert refused(read, sized(limit)) is None
    assert refused(read, sized(limit + 1)) in (Code.ATTESTATION_MALFORMED, Code.ATTESTATION_REFUSED)


def test_nothing_but_base64_is_read_as_base64():
    assert code_of(host().replace(b'"payload":"', b'"payload":"!')) == "MALFORMED"


@pytest.mark.parametrize(("kind", "format"), [("host", "a DSSE envelope"), ("tiber", "Tiber's format")])
@pytest.mark.parametrize("compared", [True, False])
def test_each_step_is_reported_and_says_if_it_compared_nothing(kind, format, compared):
    steps, note = [], "" if compared else " (not compared)"
    wanted = (Level.NETWORK, "/work") if compared else (None, None)
    check_document(DOCUMENTS[kind], KEYS, *wanted, NOW, steps.append)
    assert steps[:4] == [format, f"made by {entry().id}", "a host attestation", "ours may vouch for this"]
    assert steps[4].startswith("holds until 2030-01-0")
    assert steps[5:] == [f"/work{note}", f"workspace-and-network-isolated{note}"]
