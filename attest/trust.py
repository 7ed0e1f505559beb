"""Which public keys may vouch, for what, and until when."""

from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from msgspec import Meta, Struct

from attest.envelope import key_id
from policy.decoding import Moment
from policy.errors import Breach, Code
from policy.levels import Level

# As long as the name of a verifier in Tiber's format, which a key must match.
MAX_NAME = 512


class Format(StrEnum):
    GOVERN = "govern"
    TIBER = "tiber"


# An unknown field may be a limit that a later version added: ignoring it would widen the trust.
class TrustedKey(Struct, frozen=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
    ed25519: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
    format: Format = Format.GOVERN
    levels: tuple[Level, ...] = tuple(Level)
    expires_at: Moment | None = None
    revoked: bool = False

    @classmethod
    def of(cls, name: str, public: Ed25519PublicKey, **scope: Any) -> Self:
        return cls(name=name, ed25519=public.public_bytes_raw().hex(), **scope)

    @property
    def public(self) -> Ed25519PublicKey:
        return Ed25519PublicKey.from_public_bytes(bytes.fromhex(self.ed25519))

    @property
    def id(self) -> str:
        return key_id(self.public)

    def state(self, now: datetime) -> Literal["trusted", "expired", "revoked"]:
        if self.revoked:
            return "revoked"
        return "expired" if self.expires_at and now >= self.expires_at else "trusted"


def public_keys(keys: Iterable[TrustedKey]) -> dict[str, Ed25519PublicKey]:
    """Revoked keys too, so that what they signed is refused for the right reason."""
    return {key.id: key.public for key in keys}


def standing(keys: Iterable[TrustedKey], id: str) -> list[TrustedKey]:
    """Every entry for a key. One revocation outweighs the rest."""
    entries = [key for key in keys if key.id == id]
    if not entries:
        raise Breach(Code.ATTESTATION_KEY_UNKNOWN, f"the key {id} is no longer trusted")
    for key in entries:
        if key.revoked:
            raise Breach(Code.ATTESTATION_KEY_REVOKED, f"the key {key.name} has been revoked")
    return entries


def admit(
    keys: Iterable[TrustedKey], id: str, format: Format, level: str | None, now: datetime
) -> TrustedKey:
    """The entry that lets a key vouch for this."""
    for key in standing(keys, id):
        if key.format is not format:
            cause = f"is trusted for the {key.format} format, not for {format}"
        elif level is not None and level not in key.levels:
            cause = f"is not trusted for the level {level}"
        elif key.state(now) == "expired":
            cause = f"was trusted only until {key.expires_at}"
        else:
            return key
    raise Breach(Code.ATTESTATION_KEY_SCOPE, f"the key {key.name} {cause}")
