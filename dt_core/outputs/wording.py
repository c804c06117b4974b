"""Values as they stand in sentences, and the papers that sentences cite."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dt_core.errors import listing


@dataclass(frozen=True)
class Reference:
    key: str  # authors and year
    source: str  # title, journal and pages


class Citations(set[Reference]):
    """Called with a paper, it remembers that paper and gives the words that cite it."""

    def __call__(self, reference: Reference) -> str:
        self.add(reference)
        return reference.key

    def listed(self) -> list[str]:
        return sorted(f"{reference.key}. {reference.source}" for reference in self)


def in_words(value: object) -> str:
    """A job's value for a sentence."""
    if isinstance(value, dict) and value.keys() == {"from", "to"}:
        return f"{in_words(value['from'])} to {in_words(value['to'])}"
    if isinstance(value, dict):
        return "; ".join(f"{key} {in_words(item)}" for key, item in value.items() if key not in ("comment", "step"))
    if isinstance(value, list):
        return listing(map(in_words, value))
    return value if isinstance(value, str) else json.dumps(value)


def series(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def labelled(label: str, text: str) -> str:
    return f"{label}: {text}" if label else text


def score_text(metric: str, value: float) -> str:
    if np.isnan(value):
        return "undefined"
    if metric in ("r2", "auc", "rho_a", "spearman", "tau_a") or metric.endswith(("pearson_r", "cosine")):
        return f"{value:z.3f}"
    return f"{value:.1%}" if metric.endswith("accuracy") else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.00095 else f"p = {p:.2g}"
