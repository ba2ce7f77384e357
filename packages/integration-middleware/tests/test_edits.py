"""A file that a framework saves whole is changed by edits that each match once."""

from hypothesis import given
from hypothesis import strategies as st

from toolcall_integration_middleware._backends.edits import edits_between

TEXT = st.lists(st.sampled_from(["a\n", "b\n", "ab\n", "\n", "a"]), max_size=12).map("".join)


def applied(text, edits):
    for edit in edits:
        assert edit["old"]
        assert text.find(edit["old"]) == text.rfind(edit["old"]) >= 0
        text = text.replace(edit["old"], edit["new"])
    return text


@given(TEXT.filter(bool), TEXT)
def test_the_edits_give_the_new_text(old, new):
    assert applied(old, edits_between(old, new)) == new


def test_lines_between_changes_are_not_touched():
    edits = edits_between("A=1\nKEY=***\nB=1\n", "A=2\nKEY=***\nB=2\n")
    assert edits == [{"old": "A=1\n", "new": "A=2\n"}, {"old": "B=1\n", "new": "B=2\n"}]


def test_very_many_changes_become_one_edit():
    old = "".join(f"line {number}\n" for number in range(3000))
    new = old.replace("7\n", "seven\n")
    edits = edits_between(old, new)
    assert (len(edits), applied(old, edits)) == (1, new)
