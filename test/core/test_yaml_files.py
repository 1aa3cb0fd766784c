import pytest

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.core.files import read_yaml


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, encoding="utf-8"):
        (tmp_path / "a.yaml").write_text(text, encoding)
        return read_yaml(tmp_path / "a.yaml")

    return write_and_read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_anchors_merges_and_document_marks_are_ordinary(read, encoding):
    text = "---\r\nbase: &b {x: 1, y: é}\r\nown:\r\n  <<: *b\r\n  x: 2\r\n---\r\n"
    assert read(text, encoding)["own"] == {"x": 2, "y": "é"}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: the key 'a' is given twice, first at line 1"),
        ("a: [{b: 1, 'b': 1}]", "'b' is given twice"),
        ("a: 1\n---\na: 2", "several YAML documents"),
        ("a: 1\nday: 2024-02-30", "line 2: '2024-02-30' is not a valid date"),
        ("a: !!bool perhaps", "not a valid bool"),
        ("a: &a [*a]", "32 levels"),
        (
            "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40)),
            "32 levels",
        ),
        (f"a: &a {'x' * 20_000}\nb: [{'*a, ' * 100}]", "100,000 values"),
        ("a: \0", "not UTF-8"),
        ("a: [1\nb: 2", "line 2"),
    ],
    ids=lambda text: text[:20],
)
def test_a_faulty_file_gets_one_short_line(read, text, complaint):
    with pytest.raises(UserError, match=f"a.yaml.*{complaint}") as refusal:
        read(text)
    assert "\n" not in str(refusal.value) and len(str(refusal.value)) < 400
