"""The levels of containment."""

from enum import StrEnum


class Level(StrEnum):
    """Weakest first. Compare with `covers`: `<` would compare the names."""

    HOST_TRUSTED = "host-trusted"
    WORKSPACE = "workspace-isolated"
    NETWORK = "workspace-and-network-isolated"
    HERMETIC = "hermetic"

    def covers(self, other: "Level") -> bool:
        """Whether this level contains at least as much as `other`."""
        order = list(Level)
        return order.index(self) >= order.index(other)

    @property
    def isolated(self) -> bool:
        return self.covers(Level.WORKSPACE)

    @property
    def private_network(self) -> bool:
        return self.covers(Level.NETWORK)
