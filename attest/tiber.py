"""Tiber's containment attestation. It names no host, so it counts only with our own corroboration."""

import base64
import json
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Literal

from cryptography.exceptions import InvalidSignature
from msgspec import Meta, Struct

from attest.envelope import malformed
from attest.trust import TrustedKey
from policy.decoding import Malformed, decode, encoded
from policy.errors import Breach, Code
from policy.levels import Level

# Tiber counts in UTF-16 code units, as JavaScript does.
MAX_LABEL_UNITS = 512


# Kept as text, because the signature is over this very spelling.
_Time = Annotated[str, Meta(pattern=r"(?a)^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z\Z")]


class TiberAttestation(Struct, frozen=True, forbid_unknown_fields=True):
    """The order of the fields is the order in which they are signed."""

    schemaVersion: Literal[1]
    level: Level
    repositoryPath: Annotated[str, Meta(pattern=r"^/.")]
    issuedAt: _Time
    expiresAt: _Time
    verifier: str
    nonce: str
    signature: str

    def __post_init__(self) -> None:
        if not self.level.isolated:
            raise ValueError(f"the level {self.level} cannot be attested")
        for time in (self.issuedAt, self.expiresAt):
            datetime.fromisoformat(time)
        for name, text in (("verifier", self.verifier), ("nonce", self.nonce)):
            if text != text.strip() or not 0 < len(text.encode("utf-16-le")) // 2 <= MAX_LABEL_UNITS:
                raise ValueError(
                    f"{name} must be 1 to {MAX_LABEL_UNITS} characters with no space around them"
                )

    def signer(self, keys: Iterable[TrustedKey]) -> str:
        """The id of the key that signed this, among those with the verifier's name."""
        named = [key for key in keys if key.name == self.verifier]
        if not named:
            raise Breach(Code.ATTESTATION_KEY_UNKNOWN, f"no trusted key is named {self.verifier}")
        fields = {name: value for name, value in encoded(self).items() if name != "signature"}
        signed = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
        for key in named:
            try:
                key.public.verify(base64.b64decode(self.signature, validate=True), signed.encode())
            except (InvalidSignature, ValueError):
                continue
            return key.id
        raise Breach(Code.ATTESTATION_TAMPERED, "the signature does not match what it signs")


def parse_tiber(document: bytes) -> TiberAttestation:
    try:
        return decode(document, TiberAttestation)
    except Malformed as error:
        raise malformed("an attestation in Tiber's format", error) from None
