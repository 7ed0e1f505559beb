"""The one schema of settings. It serves every layer, and the effective result."""

import posixpath
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from policy.levels import Level
from policy.network import parse_rule
from policy.services import parse_origin
from policy.units import GIB, KIB, MIB, Count, Seconds, Size

MAX_ITEMS = 1024
MIN_PREVIEW = 512
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "fish")


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {expected}")
        return text

    return AfterValidator(check)


def _normal_path(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("expected a path")
    if re.match(r"~[^/]|\$", text):
        raise ValueError("only a leading `~/` is expanded in a path; variables and `~user` are not")
    return re.sub("^//", "/", posixpath.normpath(text))


def _fixed_path(text: str) -> str:
    if text[0] not in "/~":
        raise ValueError("expected a path that starts with / or ~/")
    return text


def _one_or_more(value: object) -> object:
    return [value] if isinstance(value, str) else value


Text = Annotated[str, _matching(r"[^\0]*", "text without a NUL character")]
Name = Annotated[str, _matching(r"\w[\w:-]{0,63}", "a name of up to 64 letters, digits, `_`, `:` and `-`")]
Variable = Annotated[str, _matching(r"[A-Za-z_][A-Za-z0-9_]*", "the name of a variable")]
PathText = Annotated[str, AfterValidator(_normal_path)]
FixedPath = Annotated[PathText, AfterValidator(_fixed_path)]
Argv = Annotated[tuple[Text, ...], Field(min_length=1)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_one_or_more, json_schema_input_type=str | list[str])]
Paths = Annotated[tuple[PathText, ...], Field(max_length=MAX_ITEMS)]
Rules = Annotated[
    tuple[Annotated[str, AfterValidator(lambda text: str(parse_rule(text)))], ...],
    Field(max_length=MAX_ITEMS),
]
Preview = Annotated[Size, Field(ge=MIN_PREVIEW, le=MIB)]


class Table(BaseModel):
    # Schemas are built on first use: a start without settings builds none.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def _table(model: type[Table]) -> Any:
    return Field(default_factory=model.model_construct)


class HostAttestation(Table):
    level: Level | None = Field(
        default=None, description="The level that it must state; any isolated one if absent"
    )
    file: FixedPath


class Attestation(Table):
    attester: Literal["embedded", "external"] = Field(
        default="embedded", description="Who must attest each sandbox"
    )
    socket: FixedPath = Field(
        default="/run/govern/attester.sock", description="Where the external attester listens"
    )
    host: HostAttestation | None = Field(
        default=None, description="Require an attestation of where govern runs"
    )


class Files(Table):
    workspace: Literal["write", "read"] = "write"
    read: Paths = Field(default=(), description="Paths shared to read")
    write: Paths = Field(default=(), description="Paths shared to read and write")
    hide: Paths = Field(default=(), description="Untracked paths and globs to mask")


class CommandNetwork(Table):
    allow: Rules = Field(default=(), description="HOST, *.HOST or HOST:PORT that the proxy may reach")
    deny: Rules = Field(default=(), description="Hosts that are refused whatever is allowed")
    services: tuple[Name, ...] = Field(default=(), description="Services whose key the supervisor adds")


class Network(CommandNetwork):
    publish: tuple[Annotated[int, Field(strict=True, gt=0, lt=65536)], ...] = ()
    upstream: Text | None = Field(default=None, description="The URL of a proxy to go through")
    no_proxy: tuple[Text, ...] = ()
    ca_bundle: FixedPath | None = None


class Service(Table):
    origin: Annotated[str, AfterValidator(lambda text: str(parse_origin(text)))] = ""
    base_path: Annotated[str, _matching(r"(/[!-.0-~]+)*", "a path such as /v1, without a final slash")] = ""
    secret: Name = ""
    header: Annotated[str, _matching(r"[A-Za-z0-9_-]+", "the name of a header")] = "Authorization"
    prefix: Annotated[str, _matching(r"[ -~]*", "plain ASCII")] = "Bearer "
    url_variable: Variable = ""
    key_variable: Variable = ""
    methods: tuple[Annotated[str, AfterValidator(lambda text: text.upper())], ...] = ()
    paths: tuple[Annotated[str, _matching(r"/[^*]*\*?", "a path, which may end in `*`")], ...] = ()


class Secret(Table):
    """A reference to a secret, never the secret itself."""

    variable: Variable | None = None
    file: FixedPath | None = None
    credential: Annotated[str, _matching(r"\w[\w.-]*", "the name of a systemd credential")] | None = None
    command: Argv | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError("give exactly one of variable, file, credential and command")
        return self


class Env(Table):
    passed: tuple[Annotated[str, _matching(r"\w+\*?|\*", "a variable's name, which may end in `*`")], ...] = (
        Field(default=(), alias="pass", description="Variables of the host to pass on")
    )
    set: dict[Variable, Text] = {}
    secrets: dict[Variable, Name] = Field(default={}, description="Variables to fill from [secrets]")


class CommandOutput(Table):
    preview: Preview = Field(default=4 * KIB, description="For each result, both streams together")
    limit: Size = Field(default=GIB, description="For each command; past it the command is ended")


class Output(CommandOutput):
    quota: Size = Field(default=10 * GIB, description="The size to which `govern gc` cuts the store")
    max_age: Seconds = 30 * 86400


class Approvals(Table):
    ttl: Annotated[Seconds, Field(le=900)] = Field(
        default=300, description="How long an approval lives; 15m at most"
    )
    max_pending: Count = 8
    reviewer: Argv | None = None
    notify: Argv | None = None
    ssh_key: FixedPath | None = None
    allowed_signers: FixedPath | None = None


class Limits(Table):
    processes: Annotated[Count, Field(ge=8, le=1 << 22)] = 4096
    memory: Size | None = None
    cpu_time: Seconds | None = None
    tmp: Size = 4 * GIB
    required: tuple[Literal["processes", "memory", "cpu_time", "tmp"], ...] = Field(
        default=(), description="Limits without which nothing may run"
    )


class Budgets(Table):
    wall_time: Seconds | None = None
    commands: Count | None = None
    concurrent: Count = 8
    output: Size | None = None


class Drift(Table):
    window: Count = 20
    identical_calls: Count = 3
    failures: Count = 3
    cycling_turns: Count = 5
    reworks: Count = 4
    searches: Count = 8
    reads: Count = 15


class Agent(Table):
    home: Literal["workspace", "shared"] = "workspace"
    tools: tuple[Text, ...] = ()
    mcp_servers: tuple[Text, ...] = ()


class Git(Table):
    max_worktrees: Count = 16


class Parameter(Table):
    type: Literal["path", "int", "choice", "pattern"]
    description: Text = ""
    default: Text | int | None = None
    choices: tuple[Annotated[str, _matching(r"[^-\0][^\0]*", "a value that is not an option")], ...] = ()
    pattern: Annotated[Text, Field(max_length=1024)] | None = Field(
        default=None, description="RE2, matched whole"
    )
    min: Count = 0
    max: Count | None = None

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        for key, kind in (("choices", "choice"), ("pattern", "pattern"), ("min", "int"), ("max", "int")):
            if key in self.model_fields_set and self.type != kind:
                raise ValueError(f"`{key}` belongs to the type {kind}")
            if self.type == kind != "int" and not getattr(self, key):
                raise ValueError(f"the type {kind} needs `{key}`")
        return self


class Command(Table):
    description: Text = ""
    argv: Argv
    cwd: PathText = Field(default=".", description="Relative to the workspace")
    timeout: Seconds = 600
    params: dict[Variable, Parameter] = {}
    executable_digest: (
        Annotated[str, _matching("sha256:[0-9a-f]{64}", "sha256: and 64 hex digits")] | None
    ) = None
    level: Level = Field(default=Level.NETWORK, description="The session's if absent")
    files: Files = _table(Files)
    network: CommandNetwork = _table(CommandNetwork)
    env: Env = _table(Env)
    output: CommandOutput = _table(CommandOutput)

    @model_validator(mode="after")
    def _parameters_stay_data(self) -> Self:
        if self.cwd.split("/")[0] in ("", "~", ".."):
            raise ValueError("cwd must be a relative path inside the workspace")
        for name in self.params:
            places = [index for index, item in enumerate(self.argv) if f"{{{name}}}" in item]
            if not places:
                raise ValueError(f"argv does not use the parameter {{{name}}}")
            for index in places:
                if not re.fullmatch(rf"(--?[\w-]+=)?\{{{name}\}}", self.argv[index]):
                    raise ValueError(f"{{{name}}} must be a whole item of argv, or follow `--option=`")
                script = posixpath.basename(self.argv[0]) in _SHELLS and re.fullmatch(
                    r"-\w*c", self.argv[index - 1]
                )
                if index == 0 or script:
                    raise ValueError(f"{{{name}}} would let the caller choose what is run")
        return self


class Settings(Table):
    version: Literal[1] = 1
    level: Level = Field(default=Level.NETWORK, description="How much is isolated")
    named_only: bool = Field(default=False, description="The agent has no shell, only named commands")
    on_failure: Literal["lockdown", "shutdown"] = Field(
        default="lockdown", description="Freeze sessions, or end them"
    )
    attestation: Attestation = _table(Attestation)
    files: Files = _table(Files)
    network: Network = _table(Network)
    services: dict[Name, Service] = {}
    secrets: dict[Name, Secret] = {}
    env: Env = _table(Env)
    output: Output = _table(Output)
    approvals: Approvals = _table(Approvals)
    limits: Limits = _table(Limits)
    budgets: Budgets = _table(Budgets)
    drift: Drift = _table(Drift)
    agent: Agent = _table(Agent)
    git: Git = _table(Git)
    commands: dict[Name, Command] = {}


class Profile(Settings):
    extends: Names = Field(default=(), description="Profiles to start from, in order")
    remove: dict[str, Any] = Field(
        default={}, description="Inherited list items, or names of commands, to take out"
    )


class Document(Settings):
    """govern's settings, as a file of any layer holds them."""

    profile: Names = Field(default=(), description="Profiles to apply beneath this file's own keys")
    profiles: dict[Name, Profile] = {}
