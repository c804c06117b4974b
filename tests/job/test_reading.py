import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from dt_core.errors import InputError
from dt_core.job.reading import parse_change, read_job_file, set_path
from dt_core.job.schema import job_schema, section_schema
from dt_core.job.validation import validate

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=8,
)


def read(text, encoding="utf-8"):
    Path("job.json").write_text(text, encoding=encoding)
    return read_job_file(Path("job.json"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"a": 1,\n}', "Remove the comma"),
        ('{\n"a": 1\n"b": 2}', "line 3, column 1"),
        ("{'a': 1}", "straight double quotes"),
        ('{"a": "C:\\data"}', "backslashes"),
        ('{"a": True}', "lower case"),
        ('{"a": 1, "a": 2}', '"a" is given twice'),
        ('{"a": NaN}', "NaN is not"),
        ("", "empty"),
        ("[" * 40 + "]" * 40, "nested"),
        pytest.param("[" * 100_000, "nested", id="very deep"),
    ],
)
def test_broken_json_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@given(json_values, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_json_reads_back(value, encoding):
    assert read(json.dumps(value, ensure_ascii=False), encoding) == value


@given(json_values)
def test_set_puts_any_value_in_place(value):
    job = {"model": {"layers": [{}, {"units": 1}]}}
    set_path(job, *parse_change(f"model.layers.1.units={json.dumps(value)}"))
    set_path(job, *parse_change("analysis.group_by=run"))
    assert job == {"model": {"layers": [{}, {"units": value}]}, "analysis": {"group_by": "run"}}


def test_set_beyond_a_list_is_refused():
    with pytest.raises(InputError, match="list of 1, numbered from 0"):
        set_path({"layers": [{}]}, "layers.1.units", 2)


@given(st.sampled_from(list(section_schema("analysis")["properties"])), json_values)
def test_validation_agrees_with_the_schema_and_names_the_key(key, value):
    job = {"data": {}, "analysis": {"xval_type": "kfold", key: value}}
    if not Draft202012Validator(job_schema()).is_valid(job):
        with pytest.raises(InputError, match=rf"analysis\.{key}"):
            validate(job)
    else:
        validate(job)
