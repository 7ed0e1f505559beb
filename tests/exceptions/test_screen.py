import subprocess

from rich.cells import cell_len

from governor.exceptions import screen
from support.exceptions import sample


def test_the_screen_says_what_is_gained_and_what_is_not_bound():
    approval = sample(allow=["pypi.org", "localhost:5432"], read=["/data"], write=["/out"])
    text = screen.render(approval, 1001, None)
    for expected in (
        "pending, 4m59s left",
        "Command    ./deploy.sh staging",
        "connect to localhost, port 5432",
        "connect to pypi.org, ports 80 and 443",
        "read /data",
        "read and WRITE /out, and connect to sockets there",
        "Not bound  ignored: .venv/",
        "writable by the session: /cache",
        "untrusted",
        approval.digest,
    ):
        assert expected in text


def test_an_agents_text_cannot_drive_the_terminal_or_pass_for_a_row():
    forged = "\x1b[2J\u202egnp.exe\n  Gains      nothing" + " " * 47 + "  Command    true" + "字" * 60
    approval = sample(["sh", forged], forged, write=[f"/{forged}"])
    lines = screen.render(approval, 1001, 80).splitlines()
    assert all(line.isprintable() and cell_len(line) <= 80 for line in lines)
    labels = [line[:13].strip() for line in lines]
    assert (labels.count("Gains"), labels.count("Command")) == (1, 1)
    assert r"\x1b[2J\u202egnp.exe\n" in "".join(lines)
    assert screen.line(approval, 1001).isprintable()


def test_a_shell_reads_the_shown_command_back_as_the_same_argv():
    argv = [
        "",
        "a b",
        "it's",
        "a\nb",
        "a\\nb",
        "\\\n'",
        "\x1b1",
        "\u202e",
        "\x85",
        "\xa0",
        "$HOME",
        "\U000e0041",
    ]
    script = f"printf '%s\\0' {screen.quoted(argv)}"
    echoed = subprocess.run(["bash", "-c", script], capture_output=True, env={"LANG": "C.UTF-8"}, check=True)
    assert echoed.stdout.decode().split("\0")[:-1] == argv
