"""Real clients in real sandboxes, against mocks on loopback."""

import io
import json
import socket
import subprocess
import tarfile
import zipfile

import pytest

from support.egress import KEY
from support.hosts import installed
from support.person import GOVERN, PYTHON, assert_refused, eventually
from support.servers import ELSEWHERE, Certificate, Server, Site, read_all, read_until, upstream_proxy

CURL = "curl --silent --show-error --max-time 60"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


def hold_open(person, server, *flags):
    """Start a session that keeps a connection to `server` open, and return both ends."""
    script = (
        f"import socket; s = socket.create_connection(('localhost', {server.port})); s.send(b'x'); input()"
    )
    session = person.start("run", *flags, "--", PYTHON, "-c", script, stdin=subprocess.PIPE)
    eventually(lambda: server.connections)
    return session


def test_only_allowed_mocks_answer_and_only_through_the_proxy(anyone):
    with Site(address=ELSEWHERE) as allowed, Site(address=ELSEWHERE) as unlisted:
        urllib_fetch = f"import urllib.request as u; print(u.urlopen('{allowed.url}').read().decode())"
        direct = f"{CURL} --noproxy '*' {allowed.url}; echo \" direct=$?\""
        script = f'{CURL} {allowed.url}; {PYTHON} -c "{urllib_fetch}"; {direct}; {CURL} {unlisted.url}'
        result = anyone.sh(script, "--allow-host", allowed.authority)
        assert result.stdout.startswith("hellohello\n direct=7\nerror[HOST_DENIED]"), result.stderr
        assert (len(allowed.connections), unlisted.connections) == (2, [])
        assert anyone.host("sh", "-c", direct).stdout == "hello direct=0\n"
    assert f"--allow-host {unlisted.authority}" in result.stderr


def test_the_record_has_each_connection_and_folds_a_flood_of_denials(person):
    with Site(address=ELSEWHERE) as site:
        result = person.sh(f"{CURL} {site.url} 'http://unlisted.test/[1-50]'", "--allow-host", site.authority)
    assert "50 requests were denied" in result.stderr
    entries = [json.loads(line) for line in person.govern("log", "show", "--json").stdout.splitlines()]
    (connection,) = [entry["data"] for entry in entries if entry["kind"] == "connection"]
    assert (connection["host"], connection["port"]) == (ELSEWHERE, site.port)
    assert min(connection["sent"], connection["received"]) > 40
    denials = [entry for entry in entries if entry["kind"] == "denial"]
    assert len(denials) < sum(entry["count"] for entry in denials) == 50
    report = person.json("report", denials[0]["run"])
    (denial,) = report["denials"]
    assert (denial["host"], denial["port"], denial["code"]) == ("unlisted.test", 80, "HOST_DENIED")
    assert "--allow-host unlisted.test" in denial["hint"]
    assert report["unobserved"]


def test_the_proxy_is_imported_only_by_the_first_request_which_still_gets_its_403(person):
    def imported(script):
        result = person.sh(script, env={"PYTHONPROFILEIMPORTTIME": "1"})
        names = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
        return result.stdout, names & {"asyncio", "h11", "idna", "re2", "ssl"}

    assert imported("true") == ("", set())
    assert imported(f"{CURL} -o /dev/null -w '%{{http_code}}' unlisted.test") == ("403", {"h11"})


def test_a_granted_port_of_the_host_answers_and_its_neighbour_does_not(anyone):
    with Site() as granted, Site() as other:
        script = f"{CURL} localhost:{granted.port}; {CURL} {other.url}; {CURL} --noproxy '' {other.url}"
        result = anyone.sh(script, "--allow-host", f"localhost:{granted.port}")
        assert result.stdout.startswith("helloerror[HOST_DENIED]"), result.stderr
        assert other.connections == []
    assert_refused(anyone.sh("true", "--allow-host", "localhost:53/udp"), "SETTINGS_INVALID")


@pytest.mark.slow
def test_psql_reaches_a_granted_port(person):
    def postgres(sock):
        sock.recv(1024)
        fields = b"SFATAL\0Mthe mock heard you\0\0"
        sock.sendall(b"E" + (4 + len(fields)).to_bytes(4) + fields)

    with Server(postgres) as server:
        target = f"host=localhost port={server.port} user=me sslmode=disable gssencmode=disable"
        result = person.sh(f"psql '{target}'", "--allow-host", f"localhost:{server.port}")
    assert "the mock heard you" in result.stderr


@pytest.mark.slow
def test_a_port_below_1024_can_be_granted(root):
    # In a network of its own, so that the machine's port 80 is left alone.
    root.write("page", "hello")
    script = f"""
        ip link set lo up
        {PYTHON} -m http.server --bind 127.0.0.1 80 >/dev/null 2>&1 &
        {GOVERN} run --allow-host localhost:80 -- {CURL} --retry 30 --retry-all-errors --retry-delay 1 localhost/page
        kill $!
    """
    result = root.host("unshare", "--net", "sh", "-c", script)
    assert result.stdout == "hello", result.stderr


@pytest.mark.parametrize("inside", ["127.0.0.1", pytest.param("::1", marks=pytest.mark.slow)])
def test_a_server_inside_is_reached_from_the_host_only_when_published(anyone, inside):
    published, private = free_port(), free_port()
    script = f"""if True:
        import socket, sys
        family = socket.getaddrinfo("{inside}", None)[0][0]
        servers = [socket.create_server(("{inside}", port), family=family) for port in ({published}, {private})]
        socket.create_connection(("{inside}", {private}))
        print("ready", flush=True)
        client, _ = servers[0].accept()
        client.sendall(client.recv(4).upper())
        input()
    """
    session = anyone.start(
        "run", "--publish", str(published), "--", PYTHON, "-c", script, stdin=subprocess.PIPE
    )
    assert session.stdout.readline() == "ready\n", session.stderr.read()
    with socket.create_connection(("127.0.0.1", published), timeout=30) as sock:
        sock.sendall(b"ping")
        assert sock.recv(4) == b"PING"
        for address in [("127.0.0.1", private), (ELSEWHERE, published)]:
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(address)
        session.communicate("\n")
        assert (session.returncode, read_all(sock)) == (0, b"")


def test_a_published_port_that_is_taken_refuses_the_run(person, site):
    assert_refused(person.sh("touch ran", "--publish", str(site.port)), "PORT_UNAVAILABLE")
    assert not (person.workspace / "ran").exists()


@pytest.mark.slow
def test_a_named_commands_grant_is_not_the_sessions(person):
    with Site(address=ELSEWHERE) as site:
        person.configure(f"""
            [commands.fetch]
            argv = ["curl", "--silent", "{site.url}"]
            network.allow = ["{site.authority}"]
        """)
        result = person.sh(f"govern exec fetch; {CURL} {site.url}", "--publish", str(free_port()))
    assert result.stdout.startswith("hello"), result.stderr
    assert ("error[HOST_DENIED]" in result.stdout, len(site.requests)) == (True, 1)


@pytest.mark.slow
def test_the_upstream_in_the_environment_sees_only_the_allowed_name(person):
    certificate = Certificate(person.base, "site.test")
    person.configure(f'network.ca_bundle = "{certificate.path}"')
    with Site(certificate=certificate) as site, upstream_proxy(site) as corp:
        script = f"{CURL} https://site.test/; {CURL} https://unlisted.test/"
        result = person.sh(script, "--allow-host", "site.test", env={"HTTPS_PROXY": corp.url})
    assert (result.stdout, "403" in result.stderr) == ("hello", True), result.stderr
    assert [seen.target for seen in corp.requests] == ["site.test:443"]


@pytest.mark.slow
def test_a_name_is_resolved_outside_and_not_inside(root):
    # The system's resolver, confined to a fixture hosts file by a private mount namespace.
    hosts = root.write(root.base / "hosts", f"{ELSEWHERE} site.test\n")
    switch = root.write(root.base / "nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n")
    with Site(address=ELSEWHERE) as site:
        name = f"site.test:{site.port}"
        script = f"""
            mount --bind {hosts} /etc/hosts && mount --bind {switch} /etc/nsswitch.conf || exit
            {GOVERN} run --allow-host {name} -- {CURL} {name}
            {GOVERN} run --allow-host {name} --allow-host {site.authority} -- {CURL} {name}
        """
        result = root.host("unshare", "--mount", "sh", "-c", script)
    assert result.stdout.startswith("error[ADDRESS_DENIED]"), result.stderr
    assert (result.stdout.endswith("hello"), len(site.connections)) == (True, 1)
    assert root.sh("getent hosts site.test").returncode == 2


@pytest.mark.parametrize(
    "level", ["workspace-and-network-isolated", pytest.param("workspace-isolated", marks=pytest.mark.slow)]
)
def test_the_key_reaches_the_service_and_is_nowhere_inside_or_on_record(anyone, level):
    certificate = Certificate(anyone.base, "site.test")

    def echo_key(handler):
        handler.reply(handler.headers["x-api-key"].encode())

    with Site(echo_key, certificate=certificate, address=ELSEWHERE) as site:
        anyone.configure(f"""
            network = {{ services = ["anthropic"], ca_bundle = "{certificate.path}" }}
            services.anthropic.origin = "{site.url}"
        """)
        script = f"""
            {CURL} -H "x-api-key: $ANTHROPIC_API_KEY" -d '{{}}' $ANTHROPIC_BASE_URL/v1/messages > reply
            cat reply; env; cat /proc/*/environ /proc/*/cmdline
            find /run /tmp /dev/shm . -type f -exec cat {{}} +
        """
        result = anyone.sh(script, "--level", level, env={"ANTHROPIC_API_KEY": KEY.decode()}, text=False)
    assert [seen.headers["x-api-key"] for seen in site.requests] == [KEY.decode()], result.stderr
    assert result.stdout.startswith(b"[redacted]")
    assert result.stdout.count(b"govern-placeholder-key") > 1
    stored = b"".join(path.read_bytes() for path in anyone.home.rglob("*") if path.is_file())
    assert b"anthropic" in stored
    assert KEY not in result.stdout + result.stderr + stored


@pytest.mark.parametrize("cause", ["lockdown", "tightening", "kill"])
def test_an_open_connection_does_not_outlive_its_grant(person, cause):
    ended = []
    with Server(lambda sock: ended.append(read_all(sock))) as server:
        person.configure(f'network.allow = ["localhost:{server.port}"]')
        session = hold_open(person, server)
        assert not ended
        if cause == "lockdown":
            assert person.govern("lockdown", "enter").returncode == 0
        elif cause == "tightening":
            person.configure("")
        else:
            session.kill()
        eventually(lambda: ended)


@pytest.fixture
def packages(person):
    """A directory that serves as a package index for pip and npm, and as a git remote."""
    person.repository()
    served = person.mkdir(person.base / "served")
    person.git("clone", "--bare", ".", served / "remote.git")
    person.git("-C", served / "remote.git", "update-server-info")
    with zipfile.ZipFile(person.mkdir(served / "simple/tiny") / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    with tarfile.open(served / "tiny.tgz", "w:gz") as archive:
        manifest = json.dumps({"name": "tiny", "version": "1.0.0"}).encode()
        member = tarfile.TarInfo("package/package.json")
        member.size = len(manifest)
        archive.addfile(member, io.BytesIO(manifest))
    return served


CLIENTS = {
    "curl": (f"{CURL} --fail --output got {{url}}/tiny.tgz", "got"),
    "git": ("git clone {url}/remote.git got", "got/README"),
    "pip": (
        f"{PYTHON} -m pip install --retries 0 --disable-pip-version-check --target got"
        f" --trusted-host {ELSEWHERE} --index-url {{url}}/simple tiny",
        "got/tiny.py",
    ),
    "npm": (
        "npm install --no-audit --no-update-notifier --fetch-retries 0 --prefix got --registry {url} tiny",
        "got/node_modules/tiny/package.json",
    ),
    "node": (
        "{node} -e \"fetch('{url}/tiny').then(r => r.ok ? fs.writeFileSync('got', '') : process.exit(1))\"",
        "got",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("client", CLIENTS)
def test_real_clients_fetch_when_allowed_and_fail_clearly_when_not(person, packages, client, scheme):
    certificate = Certificate(person.base, "site.test")
    node = installed("node") if client == "node" else packages
    person.configure(f'network.ca_bundle = "{certificate.path}"\nfiles.read = ["{node}"]')
    site = Site(directory=packages, certificate=certificate if scheme == "https" else None, address=ELSEWHERE)
    with site, upstream_proxy(site) as corp:
        # TLS needs a name, and it is the mock upstream that knows where the name is.
        rule = "site.test" if scheme == "https" else site.authority
        url, env = f"{scheme}://{rule}", {"HTTPS_PROXY": corp.url}
        version = {"name": "tiny", "version": "1.0.0", "dist": {"tarball": f"{url}/tiny.tgz"}}
        index = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        (packages / "tiny").write_text(json.dumps(index))
        command, product = CLIENTS[client]
        script = command.format(url=url, node=node / "bin/node")

        denied = person.sh(script, env=env)
        assert (denied.returncode != 0, site.connections, corp.connections) == (True, [], [])
        assert f"--allow-host {rule}" in denied.stderr

        allowed = person.sh(script, "--allow-host", rule, env=env)
        assert allowed.returncode == 0, allowed.stderr
        assert (person.workspace / product).exists()


@pytest.mark.slow
def test_ssh_goes_through_the_proxy_as_documented(person):
    heard = []

    def sshd(sock):
        sock.sendall(b"SSH-2.0-mock\r\n")
        heard.append(read_until(sock, b"\r\n"))
        sock.sendall(bytes(16))  # Not a packet, so the client gives up.
        read_all(sock)

    with Server(sshd, ELSEWHERE) as server:
        script = f"""
            export GIT_SSH_COMMAND='ssh -v -o "ProxyCommand nc -X connect -x ${{HTTP_PROXY#http://}} %h %p"'
            git ls-remote ssh://git@{server.authority}/remote.git
        """
        result = person.sh(script, "--allow-host", server.authority)
    assert "remote software version mock" in result.stderr
    assert heard[0].startswith(b"SSH-2.0-OpenSSH")


@pytest.mark.slow
def test_ssh_accepts_its_configuration_despite_a_drop_in_owned_by_root(root, person):
    drop_ins = root.mkdir(root.base / "ssh_config.d")
    root.write(drop_ins / "site.conf", "SendEnv FIXTURE\n")
    account = person.account
    script = f"""
        mount --bind {drop_ins} /etc/ssh/ssh_config.d || exit
        setpriv --reuid {account.pw_uid} --regid {account.pw_gid} --clear-groups {GOVERN} run -- ssh -G example.invalid
    """
    result = root.host("unshare", "--mount", "sh", "-c", script, cwd=person.workspace, env=person.env)
    assert (result.returncode, "hostname example.invalid" in result.stdout) == (0, True), result.stderr
