"""The in-toto statement that attests one sandbox."""

from datetime import datetime, timedelta
from typing import Final, Literal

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
    model_config = ConfigDict(frozen=True, serialize_by_alias=True)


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


def challenge_for(plan: Plan, nonce: str) -> Challenge:
    claimed = Claimed(
        plan=plan.digest, landlock_abi=plan.landlock_abi, seccomp=plan.seccomp, egress=plan.allow
    )
    return Challenge(level=plan.level, workspace=portable(plan.workspace), nonce=nonce, claimed=claimed)


def observe(evidence: Evidence) -> Observed:
    return Observed(
        namespaces=dict(evidence.namespaces),
        mounts={portable(entry.target): "rw" if entry.writable else "ro" for entry in evidence.mounts},
        links={portable(name): up for name, up in evidence.links.items()},
        routes=tuple(map(portable, evidence.routes)),
        capabilities=evidence.capabilities,
        no_new_privs=evidence.no_new_privs,
        seccomp_filters=evidence.seccomp_filters,
    )


def plan_subject(digest: str) -> Subject:
    return Subject(name="plan", digest={"sha256": digest.removeprefix("sha256:")})


def state(
    challenge: Challenge, evidence: Evidence, boot_id: str, attester: AttesterKind, now: datetime
) -> bytes:
    """The payload that an attester signs."""
    predicate = SandboxPredicate(
        **dict(challenge),
        boot_id=boot_id,
        process=Process(pid=evidence.pid, started=evidence.started),
        issued_at=now,
        expires_at=now + LIFETIME,
        attester=attester,
        observed=observe(evidence),
    )
    statement = SandboxStatement(
        _type=STATEMENT,
        subject=(plan_subject(challenge.claimed.plan),),
        predicateType=SANDBOX,
        predicate=predicate,
    )
    return statement.model_dump_json().encode()
