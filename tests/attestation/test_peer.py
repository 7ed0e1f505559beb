"""securesystemslib, an independent implementation of DSSE, agrees with ours in both directions."""

import json

import pytest
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import CryptoSigner, SSlibKey

from adapters.storage.key_files import read_public_key
from attest.envelope import IN_TOTO, key_id


def test_it_verifies_the_attestation_of_a_real_sandbox(person):
    assert person.sh("true").returncode == 0
    receipt = Envelope.from_dict(json.loads(person.govern("receipt").stdout))
    attestation = json.loads(receipt.payload)["predicate"]["verdicts"][0]["attestation"]
    public = read_public_key(person.write("key.pem", person.govern("receipt", "--public-key").stdout))
    key = SSlibKey.from_crypto(public, keyid=key_id(public))
    for envelope in (receipt, Envelope.from_dict(attestation)):
        assert list(envelope.verify([key], 1)) == [key.keyid]
        assert json.loads(envelope.payload)["_type"] == "https://in-toto.io/Statement/v1"
        envelope.payload += b" "
        with pytest.raises(VerificationError):
            envelope.verify([key], 1)


def test_a_sandbox_starts_on_an_envelope_that_it_signed(person, scripted):
    attester = scripted(person)

    def answer(truth):
        envelope = Envelope(json.dumps(truth).encode(), IN_TOTO, {})
        envelope.sign(CryptoSigner(attester.key))
        return json.dumps(envelope.to_dict()).encode()

    attester.answer = answer
    assert person.sh("echo ran").stdout == "ran\n"
    assert len(attester.sent) == 1
