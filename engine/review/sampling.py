"""Draws a stratified random sample, with the clusters as strata."""

import hashlib
from collections.abc import Sequence

import numpy as np

# The sample size of a stratum is proportional to this power of its size. 1 would suit the overall estimate and 0 the
# estimates by stratum; the square root is the usual compromise (power allocation).
ALLOCATION_POWER = 0.5


def compute_random_keys(items: Sequence[str], salt: str) -> np.ndarray:
    """Return a pseudorandom uint64 for each item: the first 8 bytes of the SHA-256 of "SALT:ITEM".

    A key depends on no other item, so a sample does not depend on the row order or on the version of NumPy.
    """
    digests = b"".join(hashlib.sha256(f"{salt}:{item}".encode()).digest()[:8] for item in items)
    return np.frombuffer(digests, ">u8").astype(np.uint64)


def draw_stratified_sample(labels: np.ndarray, random_keys: np.ndarray, sample_size: int) -> np.ndarray:
    """Return the indices of up to `sample_size` items: those with the smallest keys in each stratum of `labels`.

    The strata are interleaved, starting with one item of each, so that every prefix is a stratified sample too. A
    larger `sample_size` therefore only appends items, and a review that stops early is still unbiased.
    """
    strata = np.where(labels < 0, labels.max() + 1, labels)  # the unassigned items come last
    order = np.lexsort((random_keys, strata))
    _, starts, sizes = np.unique(strata[order], return_index=True, return_counts=True)
    rank_in_stratum = np.arange(len(order)) - np.repeat(starts, sizes)
    priority = rank_in_stratum / np.repeat(sizes, sizes) ** ALLOCATION_POWER
    return order[np.argsort(priority, kind="stable")[:sample_size]]
