"""The one schema of settings. It serves every layer, and the effective result."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from policy.levels import Level
from policy.units import GIB, KIB, Seconds, Size


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class HostAttestation(Table):
    level: Level
    file: str


class Attestation(Table):
    attester: Literal["embedded", "external"] = "embedded"
    socket: str = "/run/govern/attester.sock"
    host: HostAttestation | None = None


class Files(Table):
    workspace: Literal["write", "read"] = "write"
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()


class Network(Table):
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    publish: tuple[int, ...] = ()
    services: tuple[str, ...] = ()
    upstream: str | None = None
    no_proxy: tuple[str, ...] = ()
    ca_bundle: str | None = None


class Service(Table):
    origin: str
    base_path: str = ""
    secret: str
    header: str = "Authorization"
    prefix: str = "Bearer "
    url_variable: str
    key_variable: str
    methods: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()


class Secret(Table):
    variable: str | None = None
    file: str | None = None
    credential: str | None = None
    command: tuple[str, ...] | None = None


class Env(Table):
    passed: tuple[str, ...] = Field((), alias="pass")
    set: dict[str, str] = {}
    secrets: dict[str, str] = {}


class Output(Table):
    preview: Size = 4 * KIB
    limit: Size = GIB
    quota: Size = 10 * GIB
    max_age: Seconds = 30 * 86400


class Approvals(Table):
    ttl: Seconds = Field(300, le=900)
    max_pending: int = 8
    reviewer: tuple[str, ...] | None = None
    notify: tuple[str, ...] | None = None
    ssh_key: str | None = None
    allowed_signers: str | None = None


class Limits(Table):
    processes: int = 4096
    memory: Size | None = None
    cpu_time: Seconds | None = None
    tmp: Size = 4 * GIB
    required: tuple[Literal["processes", "memory", "cpu_time", "tmp"], ...] = ()


class Budgets(Table):
    wall_time: Seconds | None = None
    commands: int | None = None
    concurrent: int = 8
    output: Size | None = None


class Drift(Table):
    window: int = 20
    identical_calls: int = 3
    failures: int = 3
    cycling_turns: int = 5
    reworks: int = 4
    searches: int = 8
    reads: int = 15


class Agent(Table):
    home: Literal["workspace", "shared"] = "workspace"
    tools: tuple[str, ...] = ()
    mcp_servers: tuple[str, ...] = ()


class Git(Table):
    max_worktrees: int = 16


class Parameter(Table):
    type: Literal["path", "int", "choice", "pattern"]
    default: str | int | None = None


class Command(Table):
    description: str = ""
    argv: tuple[str, ...] = Field(min_length=1)
    timeout: Seconds = 600


class Settings(Table):
    version: Literal[1] = 1
    level: Level = Level.NETWORK
    named_only: bool = False
    on_failure: Literal["lockdown", "shutdown"] = "lockdown"
    attestation: Attestation = Field(default_factory=Attestation)
    files: Files = Field(default_factory=Files)
    network: Network = Field(default_factory=Network)
    services: dict[str, Service] = {}
    secrets: dict[str, Secret] = {}
    env: Env = Field(default_factory=lambda: Env.model_validate({}))
    output: Output = Field(default_factory=Output)
    approvals: Approvals = Field(default_factory=lambda: Approvals.model_validate({}))
    limits: Limits = Field(default_factory=Limits)
    budgets: Budgets = Field(default_factory=Budgets)
    drift: Drift = Field(default_factory=Drift)
    agent: Agent = Field(default_factory=Agent)
    git: Git = Field(default_factory=Git)
    commands: dict[str, Command] = {}
