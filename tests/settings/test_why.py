import json


def test_the_line_that_why_gives_changes_the_answer(person):
    file = person.write(person.home / "data/file", "data")
    lines = [person.json("why", subject) for subject in (str(file), "Pypi.Example")]
    assert [answer["access"] for answer in lines] == ["none", "denied"]
    config = person.configure("\n".join(answer["change"] for answer in lines))
    assert person.sh(f"cat {file}").stdout == "data"
    answer = person.json("why", "https://pypi.example/simple")
    assert (answer["access"], answer["layer"]) == ("allowed", f"user ({config})")
    assert answer["rule"] == 'network.allow = ["pypi.example"]'


def test_inside_it_names_rule_and_layer_and_tells_nothing_of_the_host(person):
    person.write("govern.toml", 'files.hide = ["*.pem"]\nnetwork.deny = ["*.example"]')
    person.write("site.pem", "")
    there = person.write(person.home / "there", "")
    subjects = ["site.pem", "a.example", there, there.with_name("absent"), person.state]
    result = person.sh("; ".join(f"govern why {subject} --json" for subject in subjects))
    hidden, denied, present, absent, state = map(json.loads, result.stdout.splitlines())
    assert (hidden["access"], hidden["layer"][:10], "*.pem" in hidden["rule"]) == ("none", "repository", True)
    assert (denied["access"], denied["rule"]) == ("denied", 'network.deny = ["*.example"]')
    assert json.dumps(present).replace("there", "absent") == json.dumps(absent)
    assert state["change"] is None
