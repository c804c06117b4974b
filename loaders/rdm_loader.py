"""A ready representational dissimilarity matrix, as one sample with a feature for each pair of conditions."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dt_core.data.connectivity import connections
from dt_core.stimuli.rdm_files import read_rdm


def load_rdm(path: str, conditions: Sequence[str] | None = None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`conditions` names the rows of a file that does not."""
    table = read_rdm(Path(path), conditions)
    return connections(table.to_numpy(), list(table.columns)), pd.DataFrame()
