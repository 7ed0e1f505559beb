"""What has changed in a live sandbox since it was corroborated, and whether that matters."""

from attest.corroboration import Corroborated, network_findings
from attest.evidence import Evidence, MountEntry
from policy.plan import Mount


def drift_findings(baseline: Corroborated, now: Evidence, host: tuple[MountEntry, ...]) -> list[str]:
    plan, before = baseline.plan, baseline.evidence
    if not plan.level.isolated:
        return []
    findings = [
        f"its {name} namespace changed"
        for name, id in now.namespaces.items()
        if id != before.namespaces[name]
    ]
    if plan.level.private_network:
        findings += network_findings(now)
    # By id, not by path: either side may rename a directory above a mount, or replace its source.
    known = {(entry.id, entry.device): entry for entry in before.mounts}
    granted = {entry.id for entry in before.mounts if (m := plan.mount_at(entry.target)) and m.kind == "bind"}
    on_host = {(entry.device, entry.root) for entry in host}
    new = []
    for entry in now.mounts:
        old = known.get((entry.id, entry.device))
        if old is None:
            new.append(entry)
        elif entry.writable and not old.writable:
            findings.append(f"{entry.target} became writable")
    for entry in sorted(new, key=lambda entry: len(entry.target)):
        if entry.slave and entry.parent in granted and (entry.device, entry.root) in on_host:
            granted.add(entry.id)
        else:
            findings.append(f"{entry.target} is a new mount")
    return findings


def lost_guards(baseline: Corroborated, now: Evidence) -> list[Mount]:
    """The protective mounts that the host dropped, or moved aside, by replacing what they covered."""
    present = _placements(now)
    lost = {
        target for placement, target in _placements(baseline.evidence).items() if placement not in present
    }
    return [mount for mount in baseline.plan.mounts if mount.guards and mount.target in lost]


def _placements(evidence: Evidence) -> dict[tuple[int, str, str], str]:
    """Each mount with its place in its parent, which stays the same when a directory further up is renamed."""
    targets = {entry.id: entry.target for entry in evidence.mounts}
    return {
        (entry.id, entry.device, entry.target.removeprefix(targets.get(entry.parent, ""))): entry.target
        for entry in evidence.mounts
    }
