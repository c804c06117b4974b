"""Imports run one way, and heavy libraries load only when a job needs them."""

import ast
import subprocess
import sys

from support import ROOT, classic, write_job

# Each may import only those before it.
ORDER = [
    *("errors", "shipped", "seeds", "machine", "names", "files", "stats", "job", "data", "splits", "preprocessing"),
    *("learner", "form", "architectures", "linear", "neural", "cdr", "maps", "saved"),
    *("report", "planning", "tasks", "execution", "results"),
    *("simulate", "starter", "gui", "terminal"),
    *("dt_output", "dt_model", "dt_data", "dt_analysis", "dt_job", "delineate"),
]


def layer_of(module):
    return module.removeprefix("dt_core.").split(".")[0]


def test_imports_run_one_way():
    for file in [*ROOT.glob("*.py"), *ROOT.glob("dt_core/**/*.py")]:
        own = layer_of(".".join(file.relative_to(ROOT).with_suffix("").parts))
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith(("dt_", "delineate")):
                other = layer_of(node.module)
                assert other == "dt_core" or ORDER.index(other) <= ORDER.index(own), f"{file} imports {node.module}"


def modules_after(*words):
    script = f"import sys, delineate; delineate.main({list(words)}); print(*sys.modules)"
    environment = {"PYTHONPATH": str(ROOT), "SYSTEMROOT": "C:/Windows"}
    return subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    ).stdout.split()


def test_a_classic_job_loads_neither_keras_nor_scikit_learn():
    loaded = modules_after(write_job(model=classic("ridge")), "--quiet")
    assert "dt_core.linear.closed_form" in loaded
    assert not {"keras", "tensorflow", "sklearn", "numba"} & set(loaded)


def test_a_schema_error_loads_no_array_library():
    loaded = modules_after(write_job(analysis={"nit": 2}))
    assert "jsonschema" in loaded
    assert not {"numpy", "pandas"} & set(loaded)
