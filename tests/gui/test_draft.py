from hypothesis import given
from hypothesis import strategies as st

from dt_core.gui.draft import ABSENT, Draft, shown, typed

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('a1 ,["{true'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner, max_size=3),
    max_leaves=5,
)


@given(VALUES)
def test_a_field_reads_back_what_it_shows(value):
    assert typed(shown(value, is_text=False), []) == value


def test_lists_need_no_brackets_and_emptied_objects_go():
    assert typed("70, 15,15", ["array"]) == [70, 15, 15] and typed("run", ["array", "string"]) == "run"
    assert typed("False", []) is False and typed("1, 25", []) == [1, 25]
    draft = Draft()
    draft.set(("analysis", "backend_options", "augment", "noise"), 0.1)
    draft.set(("analysis", "backend_options", "augment", "noise"), ABSENT)
    assert draft.is_saved
