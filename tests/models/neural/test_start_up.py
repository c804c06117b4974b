"""TensorFlow's notes stay off the terminal, and its errors reach it."""

import os
import subprocess
import sys

from support import ROOT


def stderr_of(script):
    environment = {key: value for key, value in os.environ.items() if key != "TF_CPP_MIN_LOG_LEVEL"}
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=environment, capture_output=True, text=True)
    return done.stderr


def test_only_errors_are_shown():
    said = stderr_of("""
import dt_core.models.neural.devices, os, tensorflow as tf
from dt_core.models.neural.start_up import without_start_up_notes
tf.function(lambda x: x @ x)(tf.ones((2, 2)))
with without_start_up_notes():
    os.write(2, b"I0000 00:00:17.6    45 port.cc:153] oneDNN is on.\\nF0000 00:00:17.7    45 guard.cc:1] No AVX.\\n")
    os._exit(1)
""")
    assert said == "F0000 00:00:17.7    45 guard.cc:1] No AVX.\n"
