"""Programs on PATH work read-only, without the credentials that lie beside them."""

import zipfile

import pytest
from uv import find_uv_bin

from support.person import PYTHON, assert_refused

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


@pytest.mark.slow
def test_conda_works_while_another_environment_is_active(person):
    base = person.home / "miniforge3"
    person.mkdir(base / "conda-meta")
    person.write(base / ".condarc", "CANARY")
    person.write(base / "bin/python", f"#!/bin/sh\necho base; cat {base}/.condarc", 0o755)
    person.write(base / "condabin/conda", f"#!{base}/bin/python\n", 0o755)
    person.env["PATH"] = f"{base}/condabin:{person.env['PATH']}"
    assert (person.sh("conda").stdout, person.host("conda").stdout) == ("base\n", "base\nCANARY")


def test_shims_find_the_default_versions_and_nothing_else_of_the_managers_settings(person):
    person.mkdir(person.home / ".local/share/mise/shims")
    person.write(person.home / ".tool-versions", "ruby 3.3.0\n")
    tools = 'node = "22"\n"npm:a" = { version = "1", token = "CANARY" }\npython = ["3.12", "3.11"]'
    person.write(person.home / ".config/mise/config.toml", f'[env]\nKEY = "CANARY"\n[tools]\n{tools}')
    assert person.sh("cat ~/.tool-versions ~/.config/mise/conf.d/*").stdout.splitlines() == [
        "ruby 3.3.0",
        "[tools]",
        '"node" = ["22"]',
        '"npm:a" = ["1"]',
        '"python" = ["3.12", "3.11"]',
    ]


@pytest.mark.slow
def test_a_tool_installed_with_pip_user_finds_its_package(person):
    site = person.host(PYTHON, "-m", "site", "--user-site").stdout.strip()
    person.write(f"{site}/greeter.py", "print('hello')")
    tool = person.write(person.home / ".local/bin/greet", f"#!{PYTHON}\nimport greeter", 0o755)
    person.env["PATH"] = f"{tool.parent}:{person.env['PATH']}"
    script = (
        f'greet; echo "print(1)" >$({PYTHON} -m site --user-site)/own.py; {PYTHON} -m own; touch {site}/x'
    )
    result = person.sh(script)
    assert (result.stdout, "Read-only" in result.stderr) == ("hello\n1\n", True)


@pytest.mark.slow
def test_uv_installs_twice_from_a_private_cache_and_leaves_the_hosts_alone(person):
    with zipfile.ZipFile(person.write("tiny-1-py3-none-any.whl", ""), "w") as wheel:
        wheel.writestr("tiny.py", "print('tiny')\n")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    tools = person.mkdir(person.home / ".local/bin")
    (tools / "uv").symlink_to(find_uv_bin())
    person.env["PATH"] = f"{tools}:{person.env['PATH']}"
    script = f"""set -e; rm -rf .venv; uv venv -q --python {PYTHON}; uv pip install --offline ./tiny-1-*.whl
        .venv/bin/python -m tiny"""
    assert person.host("sh", "-c", script).stdout == "tiny\n"

    def host_cache():
        return {path: path.lstat().st_mtime_ns for path in (person.home / ".cache/uv").rglob("*")}

    before = host_cache()
    # An edit to the cached copy shows where the second install takes the file from.
    first = person.sh(f"{script}; find ~/.cache/uv -name tiny.py -exec sed -i s/tiny/cached/ {{}} +")
    second = person.sh(script)
    assert (first.stdout, second.stdout) == ("tiny\n", "cached\n"), first.stderr + second.stderr
    assert "warning" not in first.stderr + second.stderr
    assert host_cache() == before != {}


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


@pytest.mark.slow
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
