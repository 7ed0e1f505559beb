"""Find what the programs on PATH need, and no more: credentials often lie beside them."""

import json
import os
import re
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

from adapters.linux.paths import Resolver
from adapters.storage.files import read_bounded
from policy.plan import INSIDE, Additions, File, within

MAX_INTERPRETERS = 4
MAX_SETTINGS_BYTES = 1024 * 1024
_PT_INTERP = 3
# What an installation prefix holds besides its settings and credentials.
_PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg")
# More parts, for a prefix that one of these files shows to be a toolchain's own.
_OWN_PREFIXES = {
    "conda-meta": ("conda-meta", "share", "ssl", "x86_64-conda-linux-gnu", "aarch64-conda-linux-gnu"),
    "pyvenv.cfg": ("share",),
    "go.env": ("go.env", "VERSION", "pkg", "src"),
    "release": ("release", "conf", "jmods"),
}
# Version managers: the variable that names the root, its usual places, and the parts that hold programs.
_MANAGERS = {
    "PYENV_ROOT": (".pyenv", ("bin", "libexec", "plugins", "pyenv.d", "shims", "version", "versions")),
    "RUSTUP_HOME": (".rustup", ("downloads", "settings.toml", "tmp", "toolchains", "update-hashes")),
    "MISE_DATA_DIR": (".local/share/mise", ("installs", "shims")),
    "ASDF_DATA_DIR": (".asdf", ("bin", "installs", "lib", "plugins", "shims")),
}
_UV_PYTHONS = ".local/share/uv/python"


class Toolchains:
    """The read-only paths, and the variables, with which PATH works inside as it does outside."""

    def __init__(self, resolver: Resolver, home: Path, environ: Mapping[str, str]) -> None:
        self._resolver = resolver
        self._home = os.path.realpath(home)
        self.paths: set[str] = set()
        self.env: dict[str, str] = {}
        self.search = [
            entry for entry in dict.fromkeys(environ.get("PATH", os.defpath).split(":")) if entry[:1] == "/"
        ]
        for variable, (usual, parts) in _MANAGERS.items():
            root = environ.get(variable) or f"{home}/{usual}"
            if [part for part in parts if self._add(f"{root}/{part}")]:
                self.env[variable] = root
        # Virtual environments in the workspace link to these, and a workspace's links are never followed.
        self._add(environ.get("UV_PYTHON_INSTALL_DIR") or f"{home}/{_UV_PYTHONS}")
        self._add("/nix/store")
        for entry in self.search:
            self._add_directory(entry)
        # The private home is not the person's, so what tools look for there is handed over.
        self.additions = self._default_versions(environ) | self._user_packages()
        if self.which("uv"):
            # The cache and the workspace are two mounts, and uv warns whenever it cannot link between them.
            self.additions |= Additions(env={"UV_LINK_MODE": "copy"})

    def add_program(self, name: str) -> list[str]:
        """Share a program's installation. Returns the files that starting it executes."""
        executed: list[str] = []
        pending = [name]
        while pending and len(executed) < MAX_INTERPRETERS * 2:
            found = self.which(pending.pop())
            path = found and self._resolver.find(found)
            if path and path not in executed:
                executed.append(path)
                self._add_installation(path)
                # A workspace's script could name any file as its interpreter.
                believed = not self._resolver.writable(os.path.dirname(path))
                pending += [item for item in _interpreters(path) if believed or self._is_shared(item)]
            elif found and not path and self._is_shared(os.path.realpath(found)):
                pending.append(os.path.realpath(found))
        return executed

    def which(self, name: str) -> str | None:
        candidates = [os.path.abspath(name)] if "/" in name else [f"{entry}/{name}" for entry in self.search]
        return next((path for path in candidates if os.path.isfile(path) and os.access(path, os.X_OK)), None)

    def _default_versions(self, environ: Mapping[str, str]) -> Additions:
        """Without these a shim fails, or silently runs the system's version."""
        additions = Additions()
        if self.env.keys() & {"ASDF_DATA_DIR", "MISE_DATA_DIR"} and (
            listed := self._read(f"{self._home}/.tool-versions")
        ):
            additions |= _in_home(".tool-versions", listed)
        if "MISE_DATA_DIR" in self.env:
            # mise's record of trusted projects stays outside, and a sandbox runs the workspace's code anyway.
            additions |= Additions(env={"MISE_TRUSTED_CONFIG_PATHS": "/"})
            base = environ.get("XDG_CONFIG_HOME") or f"{self._home}/.config"
            folder = environ.get("MISE_CONFIG_DIR") or f"{base}/mise"
            if settings := self._read(environ.get("MISE_GLOBAL_CONFIG_FILE") or f"{folder}/config.toml"):
                additions |= _in_home(".config/mise/conf.d/host.toml", _mise_tools(settings))
        return additions

    def _user_packages(self) -> Additions:
        """What `pip install --user` put beside ~/.local/bin. The sandbox's own user site stays writable."""
        additions, lib = Additions(), f"{self._home}/.local/lib"
        for site in sorted(Path(lib).glob("python3*/site-packages")) if lib in self.paths else ():
            additions |= _in_home(f"{site.relative_to(self._home)}/host.pth", f"{site}\n")
        return additions

    def _read(self, path: str) -> str:
        try:
            return read_bounded(Path(self._resolver.resolve(path)), MAX_SETTINGS_BYTES, follow=False).decode()
        except (OSError, ValueError):
            return ""

    def _is_shared(self, name: str) -> bool:
        real = os.path.realpath(self.which(name) or "/")
        return any(within(real, path) for path in ("/usr", *self.paths))

    def _add(self, path: str) -> str | None:
        found = self._resolver.find(path) if path.startswith("/") else None
        if found is None or within(self._home, found) or found in self.paths:
            return None
        self.paths.add(found)
        return found

    def _add_directory(self, entry: str) -> None:
        directory = self._resolver.find(entry)
        if directory is None or within(directory, "/usr") or not os.path.isdir(directory):
            return
        # condabin/conda is a script for the base environment, which an active one takes off PATH.
        self._add_prefix(re.sub("/condabin$", "/bin", directory))
        self._add(directory)
        if os.access(directory, os.R_OK) and not self._resolver.writable(directory):
            for link in [item.path for item in os.scandir(directory) if item.is_symlink()]:
                target = self._resolver.find(link)
                if target and os.path.isfile(target) and os.access(target, os.X_OK):
                    self._add_installation(target)

    def _add_installation(self, program: str) -> None:
        if within(program, "/usr"):
            return
        packages, marker, _ = program.partition("/node_modules/")
        if marker:
            self._add(packages + marker)
        self._add_prefix(os.path.dirname(program))
        if not any(within(program, path) for path in self.paths):
            self._add(program)

    def _add_prefix(self, directory: str) -> None:
        prefix, name = os.path.split(directory)
        if name != "bin" or directory in self.paths:
            return
        extra = [
            part
            for mark, parts in _OWN_PREFIXES.items()
            if os.path.exists(f"{prefix}/{mark}")
            for part in parts
        ]
        for part in ("bin",) if prefix == self._home else (*_PREFIX_PARTS, *extra):
            self._add(f"{prefix}/{part}")
        if os.path.exists(f"{prefix}/pyvenv.cfg") and (python := self._resolver.find(f"{directory}/python")):
            self._add_installation(python)


def _in_home(name: str, content: str) -> Additions:
    target = f"{INSIDE}/toolchains/{name}"
    return Additions(files=(File(target, content),), home_links={name: target})


def _mise_tools(settings: str) -> str:
    """Only the versions: the rest of mise's settings may hold secrets."""
    import tomllib

    lines = ["[tools]"]
    try:
        for name, wanted in tomllib.loads(settings).get("tools", {}).items():
            choices = wanted if isinstance(wanted, list) else [wanted]
            versions = [
                str(each.get("version", "latest") if isinstance(each, dict) else each) for each in choices
            ]
            lines.append(f"{json.dumps(name)} = {json.dumps(versions)}")
    except (tomllib.TOMLDecodeError, AttributeError):
        pass  # mise itself reports this to the person.
    return "\n".join([*lines, ""])


def _interpreters(program: str) -> Iterator[str]:
    """What the kernel, and then `env`, runs in order to start this file."""
    try:
        with open(program, "rb") as file:
            head = file.read(4096)
        if head.startswith(b"#!"):
            first, *rest = os.fsdecode(head[2:].partition(b"\n")[0]).split()
            yield first
            if os.path.basename(first) == "env":
                yield from [word for word in rest if word[0] != "-" and "=" not in word][:1]
        elif head.startswith(b"\x7fELF\x02\x01"):
            table, size, count = struct.unpack_from("<Q14xHH", head, 32)
            for index in range(count):
                kind, offset, length = struct.unpack_from("<I4xQ16xQ", head, table + index * size)
                if kind == _PT_INTERP:
                    with open(program, "rb") as file:
                        yield os.fsdecode(
                            os.pread(file.fileno(), min(length, 4096), offset).partition(b"\0")[0]
                        )
    except (OSError, ValueError, OverflowError, struct.error):
        return
