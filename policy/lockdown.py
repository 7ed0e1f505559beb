"""A lockdown, and what it tells whoever meets it."""

import shlex

from msgspec import Struct

from policy.errors import Code, Refusal


class Lockdown(Struct, frozen=True):
    # None stands for every workspace.
    workspace: str | None
    code: str
    message: str
    since: str
    # What the failed run asked for, so that clearing it verifies no less.
    level: str | None = None
    host_attestation: str | None = None
    attester: str | None = None

    @property
    def remedy(self) -> str:
        where = f" --workspace {shlex.quote(self.workspace)}" if self.workspace else ""
        return f"a person lifts it, outside the sandbox, with `govern lockdown clear{where}`"

    def refusal(self) -> Refusal:
        scope = self.workspace or "every workspace"
        return Refusal(
            Code.LOCKED_DOWN, f"{scope} is locked down after {self.code}: {self.message}", hint=self.remedy
        )
