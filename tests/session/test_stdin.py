"""Standard input is shared with whoever started govern, often a shell that reads its script from it."""

import pytest

from support.person import GOVERN


def test_the_program_cannot_write_to_the_pipe_that_it_reads(anyone):
    # Without waiting: inside, the pipe has no room.
    program = "exec 3<&0; echo echo added | dd of=/proc/self/fd/3 oflag=nonblock"
    for wrapper, printed in ((f"{GOVERN} run --", "end\n"), ("", "end\nadded\n")):
        anyone.write("script", f"{wrapper} sh -c '{program}'\necho end\n")
        assert anyone.host("sh", "-c", "cat script | bash").stdout == printed


def test_a_file_is_never_wound_back_past_where_it_was_found(person):
    person.write("lines", "one\ntwo\n")
    program = "sh -c 'exec 3>/proc/self/fd/0; read a; printf 1234567 >&3'"
    result = person.host("sh", "-c", f"{{ read a; {GOVERN} run -- {program}; cat; }} <lines")
    assert result.stdout == "two\n"


@pytest.mark.parametrize("lines", [0, 1, 3000])
def test_a_pipe_keeps_what_the_program_did_not_read(person, lines):
    program = f"sh -c 'for i in $(seq {lines}); do read a; echo $a; done'"
    result = person.host("sh", "-c", f"seq 9000 | {{ {GOVERN} run -- {program}; cat; }}")
    assert result.stdout.split() == [str(number + 1) for number in range(9000)]
