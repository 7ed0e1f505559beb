"""Read the user's settings, and apply the flags."""

import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

from adapters.storage.places import Places
from policy.effective import Policy
from policy.errors import Code, Refusal
from policy.services import PRESET_SECRETS, PRESETS
from policy.settings import Settings
from policy.workspace import Workspace


def load_policy(
    places: Places,
    workspace: Workspace,
    flags: Mapping[str, object] = {},
    profiles: Sequence[str] = (),
    defaults: Mapping[str, object] = {},
) -> Policy:
    path = places.config / "config.toml"
    merged: Any = {"services": PRESETS, "secrets": PRESET_SECRETS}
    try:
        for layer in (defaults, tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}, flags):
            merged = _merge(merged, layer)
        return Policy(Settings.model_validate(merged))
    except ValueError as error:
        raise Refusal(Code.SETTINGS_INVALID, f"{path}: {error}", hint="correct the file") from None


def fingerprint(places: Places, workspace: Workspace) -> object:
    return None


def _merge(below: Any, above: Any) -> Any:
    if isinstance(below, Mapping) and isinstance(above, Mapping):
        return {**below, **{key: _merge(below.get(key), value) for key, value in above.items()}}
    return [*below, *above] if isinstance(below, list | tuple) and isinstance(above, list | tuple) else above
