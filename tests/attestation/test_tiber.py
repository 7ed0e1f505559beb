"""Attestations in Tiber's format get the verdict that Tiber's own verifier gives, or a stricter one."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from adapters.storage.key_files import read_public_key
from attest.document import check_document
from attest.trust import Format, TrustedKey
from policy.errors import Breach, Code, Refusal
from policy.levels import Level
from support.tiber import tiber_document, tiber_time

CASES = Path(__file__).parents[3] / "shared/tiber"
# Tiber's code for each of ours.
CAUSES = {
    Code.ATTESTATION_MISSING: "ATTESTATION_MISSING",
    Code.ATTESTATION_MALFORMED: "ATTESTATION_MISSING",
    Code.ATTESTATION_TAMPERED: "SIGNATURE_INVALID",
    Code.ATTESTATION_KEY_UNKNOWN: "SIGNATURE_INVALID",
    Code.ATTESTATION_WRONG_LEVEL: "ATTESTATION_MISMATCH",
    Code.ATTESTATION_WRONG_WORKSPACE: "ATTESTATION_MISMATCH",
    Code.ATTESTATION_EXPIRED: "ATTESTATION_EXPIRED",
    None: "VERIFIED",
}
KEY = Ed25519PrivateKey.generate()
NOW = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.fixture
def corpus():
    if not CASES.exists():
        pytest.skip("Tiber's cases are not beside this checkout")
    cases = json.loads((CASES / "attestation-cases.json").read_text())["cases"]
    strict = [case for case in cases if not case["name"].startswith("lax-") and case["name"] != "bom"]
    assert len(strict) > 30
    return strict, json.loads((CASES / "containment-verifiers.json").read_text())


def verdict(document, keys, level=Level.WORKSPACE, workspace="/work", now=NOW):
    try:
        check_document(document, keys, level, workspace, now)
    except Breach as breach:
        return breach.code
    return None


def test_each_case_with_a_document_gets_tibers_verdict_for_tibers_reason(corpus, tmp_path):
    cases, verifiers = corpus
    keys = []
    for name, pem in verifiers.items():
        (tmp_path / name).write_text(pem)
        try:
            keys.append(TrustedKey.of(name, read_public_key(tmp_path / name), format=Format.TIBER))
        except Refusal:
            continue
    for case in (case for case in cases if case["document"] is not None):
        asked = (Level(case["requestedLevel"]), case["repositoryPath"], datetime.fromisoformat(case["now"]))
        code = verdict(case["document"].encode(), keys, *asked)
        assert (code is None) == (case["upstream"]["state"] == "verified"), case["name"]
        # Where two things are wrong, either may be named.
        if not case["name"].startswith("order-"):
            assert f"TIBER_CONTAINMENT_{CAUSES[code]}" == case["upstream"]["code"], case["name"]


@pytest.mark.slow
def test_each_case_gets_tibers_verdict_from_the_command_line(corpus, person):
    cases, verifiers = corpus
    for name, pem in verifiers.items():
        person.govern("attest", "keys", "add", name, person.write("key.pem", pem), "--format", "tiber")
    for case in cases:
        file, level = f"{case['name']}.json", case["requestedLevel"]
        if case["document"] is not None:
            person.write(file, case["document"])
        if level == "host-trusted":
            # Tiber asks for no attestation at this level, and neither does a run.
            result = person.sh("true", "--level", level)
        else:
            asked = ("--level", level, "--workspace", case["repositoryPath"], "--at", case["now"])
            result = person.govern("attest", "verify", file, *asked)
        assert result.returncode == (0 if case["upstream"]["state"] == "verified" else 1), case["name"]


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({}, None),
        ({"nonce": "naïve \N{GRINNING FACE}"}, None),
        ({"verifier": "another"}, Code.ATTESTATION_KEY_UNKNOWN),
        ({"level": "hermetic"}, Code.ATTESTATION_WRONG_LEVEL),
        ({"repositoryPath": "/work/"}, Code.ATTESTATION_WRONG_WORKSPACE),
        ({"issuedAt": tiber_time(NOW + timedelta(milliseconds=1))}, Code.ATTESTATION_EXPIRED),
        ({"issuedAt": "2030-02-30T00:00:00.000Z"}, Code.ATTESTATION_MALFORMED),
        # Tiber accepts these two.
        ({"expiresAt": tiber_time(NOW + timedelta(hours=25))}, Code.ATTESTATION_EXPIRED),
        ({"landlock": True}, Code.ATTESTATION_MALFORMED),
    ],
)
def test_a_document_of_our_own_making(changes, code):
    document = tiber_document(KEY, "build host", Level.WORKSPACE, "/work", NOW, **changes)
    keys = [TrustedKey.of("build host", KEY.public_key(), format=Format.TIBER)]
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert verdict(document.encode(encoding), keys) == code
