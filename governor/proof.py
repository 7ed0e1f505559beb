"""Ask the attester about a sandbox, and verify its answer."""

import os
from datetime import UTC, datetime

from adapters.linux.evidence import boot_id
from adapters.linux.process import Process
from adapters.storage.keys import embedded_key
from adapters.storage.places import Places
from attest.envelope import key_id, seal
from attest.evidence import Evidence
from attest.statement import challenge_for, state
from attest.verifier import Verified, verify
from policy.errors import Breach, Code
from policy.plan import Plan
from policy.settings import Settings
from policy.workspace import Workspace


class Proof:
    def __init__(self, places: Places, workspace: Workspace, settings: Settings) -> None:
        self._attestation = settings.attestation
        self._key = embedded_key(places)
        self._boot_id = boot_id()

    def check_host(self) -> None:
        if self._attestation.host:
            raise Breach(Code.ATTESTATION_MISSING, "the host attestation cannot be verified")

    def prove(self, plan: Plan, keeper: Process, evidence: Evidence) -> Verified:
        if self._attestation.attester != "embedded":
            raise Breach(Code.ATTESTATION_MISSING, "the external attester did not answer")
        challenge = challenge_for(plan, os.urandom(16).hex())
        now = datetime.now(UTC)
        document = seal(state(challenge, evidence, self._boot_id, "embedded", now), self._key).encode()
        public = self._key.public_key()
        return verify(document, {key_id(public): public}, challenge, evidence, self._boot_id, now)

    def recheck(self, verified: Verified) -> None:
        if verified.key_id != key_id(self._key.public_key()):
            raise Breach(
                Code.ATTESTATION_KEY_REVOKED, "the key that attested the sandbox is no longer trusted"
            )
