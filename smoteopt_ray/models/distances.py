"""The distances that a search chooses from, as steps that are fitted on a fold's training rows.

arcsinh:   compress each numeric column's tails.
piecewise: make each column rise where an auxiliary forest splits it, and constant elsewhere.
scale:     scale each column by the gradient magnitude of an auxiliary network.
rotate:    the same along the eigenvectors of that network's gradient outer product.
"""

DISTANCES: dict[str, tuple[str, ...]] = {
    "plain": (),
    "weighted": ("scale",) * 4,
    "rotated": ("scale", "scale", "rotate"),
    "squashed": ("arcsinh", "scale"),
    "stepped": ("piecewise", "scale", "scale"),
    "squashed-rotated": ("arcsinh", "scale", "rotate"),
}
