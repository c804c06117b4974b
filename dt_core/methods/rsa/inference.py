"""The uncertainty of candidates' scores over subjects, conditions or both (after Schütt et al. 2023)."""

from dataclasses import dataclass

import numpy as np

from dt_core.methods.rsa.similarity import conditions_in, embedded, pairs_among, similarity

FEWEST_CONDITIONS, _RESAMPLES, _VALUES_AT_ONCE = 10, 1000, 2**20


def scores_of(metric: str, rdms: np.ndarray, shared: np.ndarray, own: np.ndarray) -> np.ndarray:
    """... × subjects × candidates, above chance. `own` has an axis of subjects, which `shared` lacks."""
    if metric == "tau_a":
        parts = [similarity(metric, rdms[..., None, :], each) for each in (shared[..., None, :, :], own) if each.size]
        return np.concatenate(parts, axis=-1)
    subjects, candidates, theirs = (embedded(metric, each) if each.size else each for each in (rdms, shared, own))
    if metric.endswith("cosine"):  # what is left when the conditions are relabelled
        flat = embedded(metric, np.ones(rdms.shape[-1]))
        subjects = subjects - (subjects @ flat)[..., None] * flat
    found = subjects @ candidates.mT
    return np.concatenate([found, np.vecdot(subjects[..., None, :], theirs)], axis=-1) if own.size else found


@dataclass(frozen=True, eq=False)
class Estimates:
    scores: np.ndarray  # subjects × candidates
    resampled: np.ndarray | None  # halves of the conditions × subjects × candidates
    over_subjects: bool
    n_conditions: int

    @classmethod
    def of(
        cls,
        metric: str,
        rdms: np.ndarray,
        shared: np.ndarray,
        own: np.ndarray,
        generalize: str,
        rng: np.random.Generator,
    ) -> Estimates:
        """A random half of the conditions varies about the whole as a new sample of them would, and repeats none."""
        count, resampled = conditions_in(rdms), None
        if generalize != "subjects":
            n_resamples = _RESAMPLES // 5 if metric == "tau_a" else _RESAMPLES
            halves = rng.permuted(np.tile(np.arange(count), (n_resamples, 1)), axis=1)[:, : -(-count // 2)]
            n_blocks = min(n_resamples, 1 + n_resamples * (rdms.size + shared.size + own.size) // 4 // _VALUES_AT_ONCE)
            blocks = (pairs_among(count, np.sort(some, axis=1)) for some in np.array_split(halves, n_blocks))
            resampled = np.concatenate(
                [
                    scores_of(metric, *(np.moveaxis(each[..., pairs], -2, 0) for each in (rdms, shared, own)))
                    for pairs in blocks
                ]
            )
        return cls(scores_of(metric, rdms, shared, own), resampled, generalize != "conditions", count)

    @property
    def df(self) -> int:
        counts = [len(self.scores)] * self.over_subjects + [self.n_conditions] * (self.resampled is not None)
        return min(counts) - 1

    def contrast(self, weights: np.ndarray) -> tuple[float, float]:
        """The mean of this weighting of the candidates, and its standard error."""
        own = self.scores @ weights
        by_subjects = own.var(ddof=1) / len(own) if self.over_subjects else 0.0
        if self.resampled is None:
            return float(own.mean()), float(np.sqrt(by_subjects))
        half = -(-self.n_conditions // 2)
        changes = (self.resampled @ weights - own) * np.sqrt(half / (self.n_conditions - half))
        by_conditions = changes.mean(axis=1).var(ddof=1)
        # Noise that belongs to one subject and one condition is in both, and must count once.
        twice = (changes - changes.mean(axis=0)).var(axis=1, ddof=1).mean() / len(own) if self.over_subjects else 0.0
        variance = max(by_subjects + by_conditions - twice, by_subjects, by_conditions)
        return float(own.mean()), float(np.sqrt(variance))

    def p(self, weights: np.ndarray, *, two_sided: bool = False) -> float:
        from scipy.special import stdtr

        mean, error = self.contrast(weights)
        t = mean / error if error > 1e-12 else 0.0
        return float(2 * stdtr(self.df, -abs(t)) if two_sided else stdtr(self.df, -t))
