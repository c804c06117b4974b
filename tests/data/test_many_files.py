"""Patterns, attribute tables, and reading one loop value at a time."""

import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import BY_RUN, analysis, blobs

from dt_core import machine
from dt_core.data import reader
from dt_core.data.loading import Loader
from dt_core.errors import InputError
from dt_core.names import natural_key
from dt_data import DTData

PATTERN = "sub-{subject}/sub-{subject}_run-{run}.npz"


def write_study(subjects=("01", "02", "10"), runs=(1, 2, 10), features=lambda subject: 5):
    arrays = []
    for subject in subjects:
        Path(f"sub-{subject}").mkdir()
        for run in runs:
            samples, attributes = blobs(12, features(int(subject)), runs=0, seed=int(subject) * 100 + run)
            np.savez(PATTERN.format(subject=subject, run=run), x=samples, trial=np.arange(12), **attributes)
            arrays.append(samples)
    return arrays


def test_patterns_load_in_natural_order_and_become_attributes():
    arrays = write_study()
    Path("sub-01/sub-02_run-1.npz").write_text("in the wrong folder")
    data = DTData(loader_params=PATTERN)
    np.testing.assert_array_equal(data.samples, np.concatenate(arrays))
    assert data.attributes.subject[::36].tolist() == [1, 2, 10]
    assert data.attributes.run[:36:12].tolist() == [1, 2, 10]


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(0, 300)), unique=True))
def test_natural_order_is_numeric(pairs):
    names = {f"s{subject}_r{run}.x": (subject, run) for subject, run in pairs}
    assert [names[name] for name in sorted(names, key=natural_key)] == sorted(pairs)


def test_a_list_or_star_names_each_source_file():
    write_study(["01"])
    data = DTData(loader_params="sub-01/*.npz")
    assert data.attributes.source_file[::12].tolist() == [f"sub-01_run-{run}.npz" for run in (1, 2, 10)]
    with pytest.raises(InputError, match='Add "group_by": "source_file"'):
        analysis(data).plan()
    with pytest.raises(InputError, match="listed twice"):
        DTData(loader_params={"path": ["sub-01/sub-01_run-1.npz"] * 2}).load()


def test_two_spellings_of_one_value_are_refused():
    write_study(["01", "1"])
    with pytest.raises(InputError, match="are both subject 1, run 1"):
        DTData(loader_params=PATTERN).load()


def test_looped_subjects_may_differ_in_features_and_are_not_all_in_memory(monkeypatch):
    write_study([str(number) for number in range(1, 9)], features=lambda subject: 13 + subject)
    settings = {"loader_params": PATTERN, "prepare": [{"step": "zscore"}], "select": {"category": ["a", "b"]}}
    held = analysis(DTData(**settings), loop_over="subject", **BY_RUN).run()
    alive, most, flatten = [], [], reader.finite_matrix

    def watched(*given, **options):
        matrix, layout = flatten(*given, **options)
        alive.append(weakref.ref(matrix))
        most.append(sum(ref() is not None for ref in alive))
        return matrix, layout

    monkeypatch.setattr(reader, "KEPT_BYTES", 0)
    monkeypatch.setattr(reader, "finite_matrix", watched)
    streamed = analysis(DTData(**settings), loop_over="subject", **BY_RUN).run(workers=1)
    pd.testing.assert_frame_equal(streamed.predictions, held.predictions, check_exact=True)
    assert max(most) <= 2 and len(most) == 24  # to plan, to examine `trial`, which predicts the class, and to run
    assert streamed.predictions.query("loop == '2'")["sample"].min() == 36
    with pytest.raises(InputError, match=r"samples are 14 in .* but 15 in .*loop_over"):
        DTData(**settings).load()


def test_a_subject_that_is_selected_out_is_not_opened():
    write_study()
    Path("sub-02/sub-02_run-1.npz").write_text("damaged")
    data = DTData(loader_params=PATTERN, select={"subject": {"not": [2]}})
    assert analysis(data, loop_over="subject", **BY_RUN).run().summary.loop.unique().tolist() == ["1", "10", "group"]


def test_columns_are_lined_up_by_name():
    Path("s1.csv").write_text("Label,x,y\na,1,2\n")
    Path("s2.csv").write_text("y,label,x\n20,b,10\n")
    data = DTData(loader_params="s{subject}.csv")
    assert data.samples.tolist() == [[1, 2], [10, 20]]
    assert data.attributes.Label.tolist() == ["a", "b"]


def test_data_too_large_is_refused_after_one_file(monkeypatch):
    write_study()
    loads, load = [], Loader.load
    monkeypatch.setattr(Loader, "load", lambda *arguments: loads.append(1) or load(*arguments))
    monkeypatch.setattr(machine, "free_memory", lambda: 4000)
    with pytest.raises(InputError, match=r"9 such files needs .* GB"):
        DTData(loader_params=PATTERN).load()
    assert len(loads) == 1


def behaviour(subjects=(1, 2, 10)):
    rows = [(s, r, t, s * 10_000 + r * 100 + t) for s in subjects for r in (1, 2, 10) for t in range(12)]
    return pd.DataFrame(rows, columns=["subject", "run", "trial", "code"])


def assert_joined(spec):
    for loop_over in (None, "subject"):
        table = pd.concat(part.attributes for part in DTData(loader_params=PATTERN, attributes=spec).parts(loop_over))
        assert table.code.tolist() == behaviour().code.tolist()


def test_a_table_joins_by_key_whatever_its_order_and_extra_rows(caplog):
    write_study()
    table = behaviour((1, 2, 3, 10)).sample(frac=1, random_state=0)
    table.assign(subject=table.subject.map("{:02}".format)).rename(columns=str.title).to_csv(
        "t.csv", sep=";", index=False
    )
    Path("t.csv").write_text(Path("t.csv").read_text().replace("Code", "code"))
    with caplog.at_level("INFO", "delineate"):
        assert_joined({"path": "t.csv", "on": ["subject", "run", "trial"]})
    assert "dropped 36 of 144 rows" in caplog.text


def test_tables_join_by_row_for_the_study_or_for_each_subject():
    write_study()
    behaviour()[["code"]].to_csv("all.txt", index=False, header=False)
    assert_joined({"path": "all.txt", "columns": ["code"]})
    for subject, table in behaviour().groupby("subject"):
        table.to_csv(f"b{subject}.tsv", sep="\t", index=False)
    assert_joined("b{subject}.tsv")


@pytest.mark.parametrize("loop_over", [None, "subject"])
@pytest.mark.parametrize(
    ("change", "on", "message"),
    [
        (lambda t: t[:-1], None, "has 107 rows, but there are 108 samples"),
        (lambda t: pd.concat([t, t[:1]]), None, "has 109 rows, but there are 108 samples"),
        (lambda t: t[::-1], None, "Check the order of the rows"),
        (
            lambda t: t.drop(index=3),
            ["subject", "run", "trial"],
            "no row for 1 of the samples. The first: subject 1, run 1, trial 3",
        ),
        (lambda t: t, ["subject", "trial"], "subject 1, trial 0 is at both line 2 of t.csv and line 14"),
        (lambda t: t.assign(trial=t.trial.mask(t.index == 5)), ["subject", "run", "trial"], "no row for 1 of"),
        (lambda t: t, "trail", 'Did you mean "trial"'),
    ],
)
def test_a_table_that_does_not_fit_is_explained(change, on, message, loop_over):
    write_study()
    change(behaviour()).to_csv("t.csv", index=False)
    with pytest.raises(InputError, match=message):
        data = DTData(loader_params=PATTERN, attributes={"path": "t.csv", **({"on": on} if on else {})})
        raise next(part for part in data.parts(loop_over) if isinstance(part, InputError))
