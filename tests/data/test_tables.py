import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dt_core.data.tables import read_table
from dt_core.errors import InputError
from dt_data import DTData


def load(text, name="t.csv", **params):
    Path(name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return DTData(loader_params={"path": name, **params}).load()


@given(
    values=st.lists(st.lists(st.integers(-99999, 99999), min_size=2, max_size=2), min_size=3, max_size=6),
    dialect=st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), ("|", "."), (" ", ".")]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from(["", "Results", "padded"]),
    flags=st.sets(st.sampled_from(["bom", "blank", "empty cells", "spaces", "quotes", "index", "gzip"])),
)
def test_tables_as_people_save_them(values, dialect, line_end, title, flags):
    separator, decimal = dialect
    expected = np.array(values) / 100
    labels = ["None" if row % 2 else "façe" for row in range(len(values))]
    rows = [["label", "f1", "f2"]]
    rows += [
        [label, *(f"{x:.2f}".replace(".", decimal) for x in row)] for label, row in zip(labels, expected, strict=True)
    ]
    if "index" in flags and separator != " ":
        rows = [[str(number or ""), *row] for number, row in enumerate(rows)]
    cell = '"{}"' if "quotes" in flags else " {} " if "spaces" in flags else "{}"
    lines = [separator.join(map(cell.format, row)) for row in rows]
    if "blank" in flags:
        lines[2:2] = [""]
    if "empty cells" in flags:
        lines += [separator * (len(rows[0]) - 1)] * 2
    if title:
        lines[:0] = [title + separator * (len(rows[0]) - 1) * (title == "padded"), ""]
    data = load("\ufeff" * ("bom" in flags) + line_end.join(lines), "t.csv.gz" if "gzip" in flags else "t.csv")
    np.testing.assert_allclose(data.samples, expected)
    assert data.attributes.to_dict("list") == {"label": labels}
    assert data.axes.features == ("f1", "f2")


def test_run_numbers_are_never_features():
    data = load("Label,Run,x\n0,1,.5\n1,2,.7\n", attributes=["label"])
    assert data.axes.features == ("x",)
    assert list(data.attributes) == ["Label", "Run"]


def test_row_names_from_r_are_dropped():
    assert load('"label" "x"\n"1" "a" 0.5\n"2" "b" 0.7\n', "t.txt").samples.tolist() == [[0.5], [0.7]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label,x\na,1\nb,2\na,3O\n", 'column "x" must hold plain numbers, but line 4 has "3O"'),
        ("label\tx\na\t1,234\nb\t2,500\n", "decimals or thousands"),
        ("label;x\na;1,5\nb;2.5\n", 'line 2 has "1,5"'),
        ("label,x,x\na,1,2\n", "x more than once"),
        ("a,1,2\nb,3,4\na,5,6\n", "looks like data"),
        ("label,x\na,1\nb,2\na,3,4\n", "do not all have the header's columns"),
        ("label,x\n", "no rows"),
        ("\n\n", "empty"),
    ],
)
def test_unclear_tables_are_explained(text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_true_and_false_stay_so_beside_an_empty_row():
    Path("flags.csv").write_text("x,flag\n1,TRUE\n,\n2,FALSE\n\n")
    assert read_table("flags.csv").flag.tolist() == [True, False]


def test_a_workbook_with_a_title_an_error_and_totals_gives_its_rows():
    rows = [
        ["Study 1", None, None],
        [None] * 3,
        ["word", "a", "b"],
        *([f"w{n}", n, n / 4] for n in range(6)),
        ["Total", 15, 3.75],
    ]
    rows[4][2] = "#DIV/0!"
    pd.DataFrame(rows).to_excel("t.xlsx", header=False, index=False)
    table = read_table("t.xlsx")
    assert table.a.tolist() == list(range(6)) and table.b.isna().tolist() == [False, True, *[False] * 4]


def test_a_quotation_mark_in_a_word_list_swallows_no_rows():
    words = ["He", '"Well', "then", 'go"', "said"]
    Path("t.tsv").write_text("word\trt\n" + "".join(f"{word}\t{n}\n" for n, word in enumerate(words)))
    assert read_table("t.tsv").to_dict("list") == {"word": words, "rt": list(range(5))}


def test_a_sheet_of_notes_before_the_data_is_passed_over():
    with pd.ExcelWriter("t.xlsx") as book:
        pd.DataFrame({"Notes": ["See the next sheet"]}).to_excel(book, sheet_name="Read me", index=False)
        pd.DataFrame({"a": range(9), "b": 1}).to_excel(book, sheet_name="Data", index=False)
    assert read_table("t.xlsx").a.tolist() == list(range(9))
