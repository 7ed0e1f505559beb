"""The settings that hold for a run."""

from collections.abc import Sequence
from dataclasses import dataclass

from policy.digest import digest_json
from policy.settings import Settings


@dataclass(frozen=True)
class Policy:
    settings: Settings
    notices: tuple[str, ...] = ()

    @property
    def digest(self) -> str:
        return digest_json(self.settings.model_dump(mode="json"))

    def with_grants(self, read: Sequence[str], write: Sequence[str], allow: Sequence[str]) -> Settings:
        files, network = self.settings.files, self.settings.network
        files = files.model_copy(update={"read": (*files.read, *read), "write": (*files.write, *write)})
        network = network.model_copy(update={"allow": (*network.allow, *allow)})
        return self.settings.model_copy(update={"files": files, "network": network})

    def admit(self, settings: Settings) -> None:
        """There are no locks yet, so nothing exceeds one."""
