"""The in-toto statement that attests one sandbox."""

import json
from datetime import datetime, timedelta
from typing import Any, Final, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from attest.evidence import Evidence
from policy.levels import Level
from policy.plan import Plan
from policy.text import portable

STATEMENT: Final = "https://in-toto.io/Statement/v1"
SANDBOX: Final = "urn:govern:attestation:sandbox:v1"
LIFETIME = timedelta(seconds=60)

AttesterKind = Literal["embedded", "external"]


class Part(BaseModel):
    # in-toto asks consumers to ignore the fields that they do not know.
    model_config = ConfigDict(frozen=True, serialize_by_alias=True, defer_build=True)


class Claimed(Part):
    """What the attester was told. It cannot be seen from outside; the probes corroborate it."""

    plan: str = Field(pattern=r"^sha256:[0-9a-f]{64}$")
    landlock_abi: int
    seccomp: str | None
    egress: tuple[str, ...]


class Challenge(Part):
    level: Level
    workspace: str
    nonce: str
    claimed: Claimed


class Observed(Part):
    """What the attester saw for itself."""

    namespaces: dict[str, int]
    mounts: dict[str, Literal["ro", "rw"]]
    links: dict[str, bool]
    routes: tuple[str, ...]
    capabilities: int
    no_new_privs: bool
    seccomp_filters: int


class Process(Part):
    pid: int
    started: int


class SandboxPredicate(Challenge):
    boot_id: str
    process: Process
    issued_at: AwareDatetime
    expires_at: AwareDatetime
    attester: AttesterKind
    observed: Observed


class Subject(Part):
    name: str
    digest: dict[str, str]


class SandboxStatement(Part):
    type: Literal["https://in-toto.io/Statement/v1"] = Field(alias="_type")
    subject: tuple[Subject, ...]
    predicateType: Literal["urn:govern:attestation:sandbox:v1"]
    predicate: SandboxPredicate


# What follows builds no schema but the statement's own: each costs every launch a few milliseconds.


def challenge_for(plan: Plan, nonce: str) -> Challenge:
    claimed = Claimed.model_construct(
        plan=plan.digest, landlock_abi=plan.landlock_abi, seccomp=plan.seccomp, egress=plan.allow
    )
    return Challenge.model_construct(
        level=plan.level, workspace=portable(plan.workspace), nonce=nonce, claimed=claimed
    )


def subject(name: str, digest: str) -> dict[str, Any]:
    return {"name": name, "digest": {"sha256": digest.removeprefix("sha256:")}}


def witness(evidence: Evidence, boot_id: str, now: datetime, lifetime: timedelta) -> dict[str, Any]:
    """What an attester saw, where and when: the fields that every kind of attestation has."""
    return {
        "boot_id": boot_id,
        "process": {"pid": evidence.pid, "started": evidence.started},
        "issued_at": now.isoformat(),
        "expires_at": (now + lifetime).isoformat(),
        "observed": {
            "namespaces": dict(evidence.namespaces),
            "mounts": {portable(entry.target): "rw" if entry.writable else "ro" for entry in evidence.mounts},
            "links": {portable(name): up for name, up in evidence.links.items()},
            "routes": [portable(link) for link in evidence.routes],
            "capabilities": evidence.capabilities,
            "no_new_privs": evidence.no_new_privs,
            "seccomp_filters": evidence.seccomp_filters,
        },
    }


def encode_statement(kind: str, about: dict[str, Any], predicate: dict[str, Any]) -> bytes:
    statement = {"_type": STATEMENT, "subject": [about], "predicateType": kind, "predicate": predicate}
    return json.dumps(statement, separators=(",", ":")).encode()


def state(
    challenge: Challenge, evidence: Evidence, boot_id: str, attester: AttesterKind, now: datetime
) -> bytes:
    """The payload that an attester signs."""
    predicate = {
        **vars(challenge),
        "claimed": vars(challenge.claimed),
        "attester": attester,
        **witness(evidence, boot_id, now, LIFETIME),
    }
    return encode_statement(SANDBOX, subject("plan", challenge.claimed.plan), predicate)
