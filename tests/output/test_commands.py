"""`govern output` and `govern gc` as people and agents meet them, on real sandboxes."""

import gzip
import json
import random
import subprocess
import sys

import pytest

from policy.digest import digest_bytes
from policy.units import MIB
from support.outputs import Shelf, numbered_lines
from support.person import GOVERN, assert_refused, eventually
from support.screen import Screen

PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024, file=sys.stderr)
"""


def name(person, script, settings=""):
    person.configure(f"{settings}\ncommands.job.argv = {json.dumps(['sh', '-c', script])}")


def stored_bytes(person):
    return sum(path.stat().st_size for path in person.state.glob("outputs/*/blobs/*"))


def test_a_gzip_file_passes_through_a_session_and_comes_back_from_the_store_unchanged(person):
    data = gzip.compress(random.Random(1).randbytes(1_500_000))
    person.write("data.gz", data)
    name(person, "cat data.gz")
    assert person.govern("run", "--", "cat", input=data, text=False).stdout == data
    captured = person.json("exec", "job")["stdout"]
    assert (captured["id"], captured["preview"][:12]) == (digest_bytes(data), "[binary data")
    assert person.govern("output", "cat", captured["id"], text=False).stdout == data


def test_yes_is_ended_at_the_limit_and_gc_reclaims_the_space(person):
    name(person, "yes", 'output.limit = "1MiB"')
    result = person.govern("exec", "job")
    assert (result.returncode, result.stderr) == (124, "govern: failed: ended at its output limit\n")
    name(person, "yes", 'output.quota = "512KiB"')
    assert person.json("gc", "--dry-run")["removed_bytes"] == stored_bytes(person) == MIB
    assert person.govern("gc", cwd=person.home).stdout.startswith("Removed 1 of 1 outputs")
    assert stored_bytes(person) == 0


@pytest.mark.slow
def test_a_person_lists_shows_and_searches(person):
    name(person, "seq -f 'line %.0f' 9000")
    person.govern("exec", "job")
    (entry,) = person.json("output", "list")["outputs"]
    short = entry["id"][7:13]
    assert person.govern("output", "show", short).stdout.encode() == numbered_lines(9000)
    found = person.govern("output", "search", "--run", entry["run"], "-C1", "-E", "e 42$")
    assert found.stdout.endswith("41- line 41\n42: line 42\n43- line 43\n")
    assert person.govern("output", "search", short, "absent").returncode == 1
    assert_refused(person.govern("output", "show", short, "--lines", "9001"), "USAGE", 2)


def test_an_agent_reads_its_own_workspace_in_pages_and_no_other(anyone):
    other = anyone.mkdir(anyone.home / "other")
    anyone.write(other / "data", "private\n")
    data = numbered_lines(9000)
    anyone.write("data", data)
    name(anyone, "cat data")
    theirs, ours = anyone.json("exec", "job", cwd=other)["stdout"]["id"], digest_bytes(data)[7:19]
    script = f"""
        govern output search line; echo $?
        govern exec job >/dev/null
        govern output cat {ours} >page 2>note; echo $?
        $(sed -n 's/.*more: \\(.*\\)]/\\1/p' note) >>page 2>/dev/null
        govern output show {ours} --lines 7:8
        govern output search {ours} -i 'LINE 8999'
        govern output search 'line 9000'
        govern output search -- {ours} -x; echo $?
        govern output cat {theirs}; echo $?
        govern output list --json >list
    """
    result = anyone.sh(script)
    assert (
        result.stdout
        == f"1\n124\nline 7\nline 8\n[{ours}]\n8999: line 8999\n[{ours}]\n9000: line 9000\n1\n2\n"
    )
    assert "error[OUTPUT_UNKNOWN]" in result.stderr
    assert (anyone.workspace / "page").read_bytes() == data[: 32 * 1024]
    assert json.loads((anyone.workspace / "list").read_text())["total"] == 1
    assert anyone.govern("output", "cat", theirs).stdout == "private\n"


def test_a_mistyped_id_run_or_pattern_is_bad_usage_and_no_denial(person):
    slips = ("show xyz", "cat abcdef", "list --run nonesuch", "search e3b0 --regex '('")
    result = person.sh("".join(f"govern output {slip}; echo $?\n" for slip in slips) + "govern exec nonesuch")
    assert result.stdout == "2\n" * len(slips)
    assert "govern: 1 request was denied in this session\n  COMMAND_UNKNOWN" in result.stderr


@pytest.mark.slow
def test_gc_leaves_what_a_live_session_holds(person):
    name(person, "echo held", "output.quota = 1")
    script = "govern exec job >/dev/null; touch ready; read go; govern output search held"
    session = person.start("run", "--", "sh", "-c", script, stdin=subprocess.PIPE)
    eventually((person.workspace / "ready").exists)
    assert person.json("gc")["held_bytes"] == 5
    assert "1: held" in session.communicate("\n")[0]
    assert person.json("gc")["removed"] == 1


def test_follow_streams_before_the_end_and_otherwise_a_terminal_shows_progress(person):
    name(person, r"printf '\033[2Jearly\n'; until rm go 2>/dev/null; do sleep 0.05; done")
    followed = person.start("exec", "job", "--follow")
    assert followed.stdout.readline() == "early\n"
    person.write("go", "")
    assert (followed.communicate()[0], followed.returncode) == ("", 0)
    with Screen(person, GOVERN, "exec", "job") as screen:
        screen.expect(r"job: \d+ s, 10 bytes")
        assert "early" not in screen.seen
        person.write("go", "")
        screen.expect("\r\x1b\\[Kearly")


def test_stored_text_cannot_drive_a_terminal(root):
    hostile = "a\x1b]52;c;aGk=\x07\x1b[2Jb\u202e\x9b\x08<b>[red]\n".encode()
    output_id = Shelf(root.home).store(hostile, label=hostile.decode()).stdout.id
    commands = ("cat $1", "show $1", "search $1 red", "show $1 --json", "list")
    script = "".join(f"$0 output {command}; " for command in commands) + "echo END"
    with Screen(root, "sh", "-c", script, GOVERN, output_id) as screen:
        screen.expect("END")
    assert screen.seen.count("\\u202e") == screen.seen.count("<b>[red]") == len(commands)
    assert screen.seen.replace("\r\n", "").isprintable()


@pytest.mark.slow
def test_a_full_disk_ends_the_command_clearly_and_damages_nothing(root):
    root.configure('commands.small.argv = ["printf", "kept"]\ncommands.endless.argv = ["yes"]')
    script = f"""
        mount -t tmpfs -o size=4m,mode=700 none {root.mkdir(root.state)}
        $0 exec small >/dev/null
        $0 exec endless; echo $?
        $0 output cat {digest_bytes(b"kept")}
        $0 log verify >/dev/null; echo $?
        cat /dev/zero >{root.state}/filler 2>/dev/null
        echo 'output.quota = 1' >{root.config}/config.toml
        $0 gc
    """
    result = root.host("unshare", "--mount", "sh", "-c", script, GOVERN)
    assert result.stdout.startswith("125\nkept0\nRemoved 1 of 1 outputs (4 bytes)"), result.stderr
    assert "error[DISK_FULL]" in result.stderr
    assert "govern gc" in result.stderr


@pytest.mark.slow
def test_200_mib_gives_a_small_preview_the_exact_bytes_and_a_small_supervisor(anyone):
    name(anyone, f"yes 'a line of a long log' | head -c {200 * MIB}; echo 'fatal: the end'; exit 1")
    expected = (b"a line of a long log\n" * (10 * MIB))[: 200 * MIB] + b"fatal: the end\n"
    result = anyone.host(sys.executable, "-c", PEAK, GOVERN, "exec", "job", "--json")
    captured = json.loads(result.stdout)["stdout"]
    assert len(captured["preview"].encode()) <= 4096
    assert "fatal: the end" in captured["preview"]
    assert int(result.stderr) < 150e6
    assert (captured["id"], captured["bytes"]) == (digest_bytes(expected), len(expected))
    assert anyone.govern("output", "cat", captured["id"], text=False).stdout == expected
