import re


def test_version_and_short_help(cli):
    assert re.fullmatch(r"rgbt-seg \d+\.\d+\.\d+\n", cli("--version").stdout)
    assert "completion" in cli("-h").stdout
    assert "Segment image files" in cli("predict", "-h").stdout
