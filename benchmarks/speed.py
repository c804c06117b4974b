"""Prints the table of docs/speed.md: `python benchmarks/speed.py [ROW...]`."""

import sys

import harness
from classic import smlr, svm
from deconvolution import cdr
from loading import loading
from maps import generalisation, searchlights
from networks import networks
from permutations import permutations

ROWS = {row.__name__: row for row in (svm, smlr, networks, permutations, searchlights, generalisation, cdr, loading)}

if __name__ == "__main__":
    print(harness.HEADER)
    for name in sys.argv[1:] or ROWS:
        for comparison in ROWS[name]():
            print(comparison.row(), flush=True)
