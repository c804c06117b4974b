"""Keeps TensorFlow's start-up notes off the terminal. Its compiled code writes them before it reads any setting."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_NOTES = "|".join(
    [
        r"WARNING: All log messages before absl::InitializeLog.*\n",
        r"I\d{4} \d\d:\d\d:[\d.]+ +\d+ \S+\] .*\n",
        # What every machine without an NVIDIA driver says, in four lines.
        r"E\d{4} .*failed call to cuInit.*(\(303\)|CUDA_ERROR_NO_DEVICE).*\n",
        r"^=== Source Location Trace.*\n|^external/\S+:\d+\s*\n|^\r?\n",
    ]
)
_FILTER = """
import re, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
for line in sys.stdin.buffer:
    sys.stderr.buffer.write(re.sub(sys.argv[1].encode(), b"", line))
    sys.stderr.buffer.flush()
"""


@contextmanager
def without_start_up_notes() -> Iterator[None]:
    """All else that is written to stderr gets there. Another process passes it on, so even a crash's last words do."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0":  # the user has asked for the notes
        yield
        return
    process = subprocess.Popen([sys.executable, "-I", "-S", "-c", _FILTER, _NOTES], stdin=subprocess.PIPE)
    assert process.stdin
    stderr = os.dup(2)
    with process.stdin as pipe:
        os.dup2(pipe.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
        with suppress(subprocess.TimeoutExpired):  # a process that was started meanwhile holds the pipe open
            process.wait(1)
