"""Sign attestations in Tiber's format, which Tiber itself only verifies."""

import base64
import json
from datetime import timedelta


def tiber_time(moment):
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def tiber_document(key, verifier, level, workspace, now, /, **changes):
    fields = {
        "schemaVersion": 1,
        "level": level,
        "repositoryPath": workspace,
        "issuedAt": tiber_time(now),
        "expiresAt": tiber_time(now + timedelta(hours=1)),
        "verifier": verifier,
        "nonce": "once",
        **changes,
    }
    signature = key.sign(json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode())
    return json.dumps(fields | {"signature": base64.b64encode(signature).decode()})
