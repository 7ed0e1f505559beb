"""What ordinary programs need works inside, with no settings."""

import sysconfig
import tempfile

import pytest

from support.person import PYTHON

CHORES = """
import asyncio, concurrent.futures, http.server, multiprocessing, os, pty, socket, threading, time, urllib.request

if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
            print(method, list(pool.map(abs, [-1, -2])))
    print("asyncio", asyncio.run(asyncio.to_thread(time.sleep, 0.01)))
    pid, master = pty.fork()
    if pid == 0:
        os.execvp("tty", ["tty"])
    print("pty", os.read(master, 100).decode()[:9])
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("server", urllib.request.urlopen(f"http://localhost:{server.server_port}/").status)
    os.mkdir("d")
    open("f", "w").close()
    os.rename("f", "d/f")
    os.link("d/f", "g")
    print("shm", os.listdir("/dev/shm"))
    try:
        socket.getaddrinfo("name.invalid", 80)
    except socket.gaierror as error:
        print("lookup", error.errno == socket.EAI_NONAME)
"""


def test_processes_threads_terminals_and_a_local_server_work(anyone):
    anyone.write("chores.py", CHORES)
    with tempfile.NamedTemporaryFile(dir="/dev/shm"):
        result = anyone.govern("run", "--", PYTHON, "chores.py")
    assert result.stdout.splitlines() == [
        *(f"{method} [1, 2]" for method in ("fork", "spawn", "forkserver")),
        "asyncio None",
        "pty /dev/pts/",
        "server 200",
        "shm []",
        "lookup True",
    ], result.stderr


def test_shell_tools_and_node_work(anyone):
    anyone.write("file", "read by node")
    script = """set -e
        test -f "$(mktemp)"; echo redirected >/dev/stdout | cat; whoami; ssh -G example.invalid >/dev/null
        node -e 'console.log(String(require("child_process").execFileSync("echo", ["child"])).trim())
                 require("fs").promises.readFile("file", "utf8").then(console.log)'
    """
    result = anyone.sh(script)
    assert result.stdout.splitlines() == ["redirected", anyone.account.pw_name, "child", "read by node"], (
        result.stderr
    )


@pytest.mark.slow
def test_a_venv_is_made_and_runs_pytest(anyone):
    anyone.write("test_it.py", "def test_it(tmp_path):\n    assert tmp_path.is_dir()\n")
    packages = sysconfig.get_path("purelib")
    script = f"""set -e
        {PYTHON} -m venv .venv
        echo {packages} >"$(echo .venv/lib/*/site-packages)/shared.pth"
        .venv/bin/pip --version; .venv/bin/python -m pytest -q
    """
    result = anyone.sh(script, "--read", packages)
    assert "1 passed" in result.stdout, result.stderr


def test_the_private_home_lasts_except_when_hermetic(person):
    person.sh("echo kept >~/note")
    assert person.sh("cat ~/note").stdout == "kept\n"
    assert person.sh("ls -A ~", "--level", "hermetic").stdout == ""
    assert not (person.home / "note").exists()


def test_a_grant_under_the_home_directory_keeps_its_name(person):
    person.write(person.home / "data sets/é", "data")
    assert person.sh("cat ~/'data sets/é'", "--read", str(person.home / "data sets")).stdout == "data"


@pytest.mark.slow
def test_a_workspace_under_tmp_works(person):
    made = person.host("mktemp", "-d", "/tmp/govern-test-XXXXXX").stdout.strip()
    try:
        assert person.sh("touch made && pwd", cwd=made).stdout.strip() == made
    finally:
        assert person.host("rm", "-rv", made).stdout.count("\n") == 2
