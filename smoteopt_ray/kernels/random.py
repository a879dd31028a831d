"""Counter-based random numbers: each is a hash of (seed, index), independent of draw order."""

from numba import int64, uint64

from smoteopt_ray.kernels.compiler import jit_internal


@jit_internal
def draw_uniform(seed: int, index: int) -> float:
    """Return output `index` of the SplitMix64 generator for `seed`, scaled to [0, 1)."""
    bits = uint64(seed) * uint64(0xD1342543DE82EF95)
    bits += (uint64(index) + uint64(1)) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int64((bits ^ (bits >> uint64(31))) >> uint64(11)) * 2.0**-53
