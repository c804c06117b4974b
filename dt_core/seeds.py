"""Random numbers that depend on the job's seed and on what they are for, never on the order of work."""

import hashlib

import numpy as np


def generator(seed: int, *purpose: object) -> np.random.Generator:
    name = "\0".join(str(part) for part in (seed, *purpose))
    return np.random.default_rng(int.from_bytes(hashlib.sha256(name.encode()).digest()))
