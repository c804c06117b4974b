import os
import subprocess
import sys

from support import ROOT

SCRIPT = """
import sys
from support import BY_RUN, analysis, blobs, first_fit

samples, attributes = blobs(n=90, features=40)
if sys.argv[1] == "map":
    epochs = samples.reshape(90, 20, 2), attributes, {"names": ["channel", "time"], "times": [0, 1]}
    analysis(epochs, "SVM", map={"type": "time"}, **BY_RUN).run()
print(first_fit(analysis((samples, attributes), "SVM", **BY_RUN).plan()).fitted.intercept.tolist())
"""


def test_the_svm_s_digits_do_not_depend_on_what_was_compiled_first(tmp_path):
    paths = {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}
    intercepts = {
        subprocess.check_output(
            [sys.executable, "-c", SCRIPT, first], env=os.environ | paths | {"NUMBA_CACHE_DIR": str(tmp_path / first)}
        )
        for first in ("map", "whole")
    }
    assert len(intercepts) == 1
