"""Tiber's containment attestation. It names no host, so it counts only with our own corroboration."""

import base64
import json
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated

from cryptography.exceptions import InvalidSignature
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from attest.envelope import malformed
from attest.trust import TrustedKey
from policy.errors import Breach, Code
from policy.levels import Level

# Tiber counts in UTF-16 code units, as JavaScript does.
MAX_LABEL_UNITS = 512


def _label(text: str) -> str:
    if text != text.strip() or not 0 < len(text.encode("utf-16-le")) // 2 <= MAX_LABEL_UNITS:
        raise ValueError(f"expected 1 to {MAX_LABEL_UNITS} characters with no space around them")
    return text


def _time(text: str) -> str:
    datetime.fromisoformat(text)
    return text


def _isolated(level: Level) -> Level:
    if not level.isolated:
        raise ValueError(f"{level} cannot be attested")
    return level


_Label = Annotated[str, AfterValidator(_label)]
# Kept as text, because the signature is over this very spelling.
_Time = Annotated[str, Field(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$"), AfterValidator(_time)]


class TiberAttestation(BaseModel):
    """The order of the fields is the order in which they are signed."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")

    schemaVersion: int = Field(ge=1, le=1)
    level: Annotated[Level, AfterValidator(_isolated)]
    repositoryPath: str = Field(pattern=r"^/.")
    issuedAt: _Time
    expiresAt: _Time
    verifier: _Label
    nonce: _Label
    signature: str

    def signer(self, keys: Iterable[TrustedKey]) -> str:
        """The id of the key that signed this, among those with the verifier's name."""
        named = [key for key in keys if key.name == self.verifier]
        if not named:
            raise Breach(Code.ATTESTATION_KEY_UNKNOWN, f"no trusted key is named {self.verifier}")
        signed = json.dumps(self.model_dump(exclude={"signature"}), ensure_ascii=False, separators=(",", ":"))
        for key in named:
            try:
                key.public.verify(base64.b64decode(self.signature, validate=True), signed.encode())
            except (InvalidSignature, ValueError):
                continue
            return key.id
        raise Breach(Code.ATTESTATION_TAMPERED, "the signature does not match what it signs")


def parse_tiber(document: bytes) -> TiberAttestation:
    try:
        return TiberAttestation.model_validate_json(document)
    except ValidationError as error:
        raise malformed("an attestation in Tiber's format", error) from None
