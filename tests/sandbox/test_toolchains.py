"""Programs on PATH work read-only, without the credentials that lie beside them."""

import pytest

from support.person import assert_refused

# Where the program is installed, the links to make, the entry on PATH, and a credential beside it.
LAYOUTS = {
    "mise": (
        ".local/share/mise/installs/agent/1.2.3",
        {".local/share/mise/installs/agent/latest": "1.2.3"},
        ".local/share/mise/installs/agent/latest/bin",
        ".local/share/mise/trusted",
    ),
    "nvm": (
        ".nvm/versions/node/v22.1.0",
        {".nvm/current": "versions/node/v22.1.0"},
        ".nvm/current/bin",
        ".nvm/versions/node/v22.1.0/etc/npmrc",
    ),
    "pyenv": (
        ".pyenv/versions/3.12.1",
        {".pyenv/shims/agent": "../versions/3.12.1/bin/agent"},
        ".pyenv/shims",
        ".pyenv/.env",
    ),
    "uv tool": (
        ".local/share/uv/tools/agent",
        {".local/bin/agent": "../share/uv/tools/agent/bin/agent"},
        ".local/bin",
        ".local/share/uv/credentials/credentials.toml",
    ),
    "cargo": (".cargo", {}, ".cargo/bin", ".cargo/credentials.toml"),
    "conda": ("miniforge3", {}, "miniforge3/bin", "miniforge3/.condarc"),
    "nix profile": (
        "store/abc-agent",
        {".nix-profile": "store/abc-agent"},
        ".nix-profile/bin",
        "store/netrc",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_toolchain_runs_read_only_without_its_credentials(person, layout):
    prefix, links, entry, credential = LAYOUTS[layout]
    home = person.home
    person.write(home / prefix / "lib/greeting", "hello\n")
    person.write(home / credential, "CANARY\n")
    script = '#!/usr/bin/env sh\nlib=$(dirname "$(readlink -f "$0")")/../lib\n'
    script += f"cat $lib/greeting {home / credential}\ntouch $lib/x"
    person.write(home / prefix / "bin/agent", script, 0o755)
    for link, target in links.items():
        person.mkdir((home / link).parent)
        (home / link).symlink_to(target)
    person.env["PATH"] = f"{home / entry}:{person.env['PATH']}"
    # Through a shell, so that it is PATH that brings it in, not being the session's program.
    assert person.sh("agent").stdout == "hello\n"
    assert not (home / prefix / "lib/x").exists()
    assert person.host("agent").stdout == "hello\nCANARY\n"


def test_a_program_named_by_its_path_runs_alone(person):
    script = person.write(person.home / "scripts/tool", "#!/bin/sh\nls $(dirname $0)", 0o755)
    person.write(person.home / "scripts/token", "")
    assert person.govern("run", "--", str(script)).stdout == "tool\n"


def test_a_program_out_of_reach_is_refused_with_the_line_to_add(person):
    tool = person.write(person.home / "elsewhere/tool", "#!/bin/sh\necho ran", 0o755)
    person.configure(f'[commands.tool]\nargv = ["{tool}"]')
    result = person.govern("exec", "tool")
    assert_refused(result, "PROGRAM_NOT_FOUND", 127)
    line = result.stderr.split("`")[1]
    person.configure(f'[files]\n{line}\n[commands.tool]\nargv = ["{tool}"]')
    assert person.govern("exec", "tool").stdout == "ran\n"


def test_a_named_only_session_starts_no_shell(anyone):
    anyone.configure('[commands.hello]\nargv = ["sh", "-c", "echo hello"]')
    anyone.write("copied", "#!/bin/sh\n", 0o755)
    script = (
        "import subprocess\nfor argv in (['sh', '-c', ':'], ['./copied'], ['govern', 'exec', 'hello']):\n"
        "    try: subprocess.run(argv)\n    except PermissionError: print('denied', flush=True)"
    )
    assert (
        anyone.govern("run", "--named-only", "--", "python3", "-c", script).stdout
        == "denied\ndenied\nhello\n"
    )
    assert anyone.govern("run", "--", "python3", "-c", script).stdout == "hello\n"
