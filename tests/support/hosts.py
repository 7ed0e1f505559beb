"""The real agent hosts, at pinned versions, installed from npm on demand into a shared cache."""

import fcntl
import os
import platform
import shutil
import subprocess
from pathlib import Path

PLATFORM = "linux-" + {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
PACKAGES = {
    "claude": "@anthropic-ai/claude-code@2.1.358",
    "codex": "@openai/codex@0.177.3",
    "pi": "@earendil-works/pi-coding-agent@1.10.0",
    "opencode": "opencode-ai@1.19.5",
    "node": f"node-{PLATFORM}@22.24.0",
}
# Install scripts are not run. All that these two would do is put the native program in the stub's place.
NATIVE = {
    "claude": f"node_modules/@anthropic-ai/claude-code-{PLATFORM}/claude",
    "opencode": f"node_modules/opencode-{PLATFORM}/bin/opencode",
}


def search_path(host):
    """A PATH on which the fresh copy of `host`, and a Node that can run it, come first."""
    return f"{installed(host)}/bin:{installed('node')}/bin:/usr/bin:/bin"


def installed(name):
    """The prefix of a global npm install, which every account can read."""
    prefix = _cache() / PACKAGES[name].rpartition("/")[2].replace("@", "-")
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not prefix.exists():
            scratch = prefix.with_name(f"{prefix.name}.partial")
            shutil.rmtree(scratch, ignore_errors=True)
            _install(name, scratch)
            scratch.rename(prefix)
    return prefix


def _install(name, prefix):
    flags = ["--global", "--prefix", prefix, "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(["npm", "install", *flags, PACKAGES[name]], check=True, umask=0o022)
    if name in NATIVE:
        stub = (prefix / "bin" / name).resolve()
        stub.unlink()
        stub.hardlink_to(stub.parents[1] / NATIVE[name])
        stub.chmod(0o755)


def _cache():
    base = "/var/cache" if os.geteuid() == 0 else os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")
    path = Path(base, "govern-tests")
    path.mkdir(mode=0o755, parents=True, exist_ok=True)
    return path
