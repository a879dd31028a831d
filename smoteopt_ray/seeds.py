"""Random streams named by purpose, so that no result depends on the order of calls."""

import hashlib

import numpy as np


def derive_seed(seed: int, *purpose: str | int | bytes) -> int:
    """Derive a seed in [0, 2**32) from the root `seed` and the `purpose` components.

    NumPy, scikit-learn and the kernels all accept that range.
    """
    digest = hashlib.blake2b(b"%d" % seed, digest_size=4)
    for component in purpose:
        encoded = component if isinstance(component, bytes) else str(component).encode()
        digest.update(b"/%d:%b" % (len(encoded), encoded))
    return int.from_bytes(digest.digest(), "little")


def create_rng(seed: int, *purpose: str | int | bytes) -> np.random.Generator:
    """Return a random number generator that depends only on `seed` and `purpose`."""
    return np.random.default_rng(derive_seed(seed, *purpose))
