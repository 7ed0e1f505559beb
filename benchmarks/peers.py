"""Other sandboxes at pinned versions, and the network namespace in which they may run."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from pyroute2 import IPRoute

_PLATFORM = "linux-" + {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
_PACKAGES = ("@anthropic-ai/sandbox-runtime@0.0.84", "@openai/codex@0.177.3", f"node-{_PLATFORM}@22.24.0")
# Root's copy must be readable by the ordinary account that it measures as.
_CACHE = Path("/var/cache" if os.getuid() == 0 else Path.home() / ".cache", "govern-benchmarks")
_ISOLATED = "--isolated"


def isolate() -> dict[str, list[str]]:
    """Install the peers, and restart this program with only loopback. Returns each peer's argv prefix."""
    if sys.argv[-2:-1] != [_ISOLATED]:
        if missing := [name for name in ("npm", "socat", "rg") if not shutil.which(name)]:
            sys.exit(f"The peers need {', '.join(missing)}. Install npm, socat and ripgrep, and try again.")
        flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline", "--prefix", _CACHE]
        subprocess.run(["npm", "install", *flags, *_PACKAGES], check=True, stdout=sys.stderr, umask=0o022)
        own = ["--map-root-user"] if os.getuid() else []
        os.execvp("unshare", ["unshare", "--net", *own, sys.executable, *sys.argv, _ISOLATED, str(_CACHE)])
    modules = Path(sys.argv[-1], "node_modules")
    del sys.argv[-2:]
    with IPRoute() as routes:
        routes.link("set", ifname="lo", state="up")
    node, profile = f"{modules}/node-{_PLATFORM}/bin/node", ["sandbox", "-P", ":workspace", "--"]
    native = next(modules.glob(f"@openai/codex-{_PLATFORM}/vendor/*/*/codex"))
    return {
        "srt": [node, f"{modules}/@anthropic-ai/sandbox-runtime/dist/cli.js", "--"],
        "codex launcher": [node, f"{modules}/@openai/codex/bin/codex.js", *profile],
        "codex native": [str(native), *profile],
    }
