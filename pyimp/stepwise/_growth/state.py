"""What the kernels share: their tolerances, and the records and arrays of a tree that is growing."""

from typing import NamedTuple

import numpy as np

TIE = 1e-12
PERFECT = 1 - 1e-12  # A larger gain means that Lambda is 0.
DEPENDENT = 1e-10  # A response is redundant if the others leave less than this share of its scatter.

NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("wilks", "f8"),
        ("signature", "u8"),  # A hash of the set of rows.
        ("slot", "i8"),  # The place among the merging phase's candidates, or -1.
        ("feature", "i4"),
        ("left", "i4"),
        ("right", "i4"),
        ("size", "i4"),  # Rows, each as often as it was drawn.
        ("start", "i4"),  # The node's stretch of `order`,
        ("count", "i4"),  # which lists each drawn row once.
        ("earlier", "i4"),  # The previous cut whose signature fell in the same bucket.
        ("shift", "i4"),  # How far a merge moves the node's rows.
        ("heir", "i4"),  # The node that ends up with them.
        ("missing_left", "?"),
    ],
    align=True,
)


class InBag(NamedTuple):
    """What one tree is given: see `Sample` for the first four."""

    values: np.ndarray
    presorted: np.ndarray
    spots: np.ndarray
    Y: np.ndarray
    counts: np.ndarray  # How often each row was drawn.
    columns: np.ndarray  # The features that the tree may cut on.
    critical: np.ndarray  # [rank, size]: the least gain at which two groups differ.
    focus: np.ndarray  # Each row's share of the root in the importance; empty if all count alike.
    key: int  # Seeds the draws of the columns and cuts that each node tries.


class GrowingTree(NamedTuple):
    """A tree at the end of a table that holds the earlier trees too."""

    nodes: np.ndarray  # Of type NODE.
    means: np.ndarray  # (n_nodes, n_responses)
    scores: np.ndarray  # Each feature's credit for this tree's cuts.
    root: int


class Space(NamedTuple):
    """The lists that both phases keep up, and the scratch arrays of cutting."""

    order: np.ndarray  # (n_columns or 1, n_rows + 1)
    home: np.ndarray  # Each row's leaf, or -1 if it was not drawn.
    place: np.ndarray  # Each row's position in its node's own list, which is in the order of the last cut.
    work: np.ndarray  # A stack of the nodes that this round has yet to visit.
    closed: np.ndarray  # The leaves, in the order of their visits.
    terms: (
        np.ndarray
    )  # The counts of the node's rows, then each of its whitened responses times those counts.
    Z: np.ndarray  # The latter again, indexed by row of the sample.
    gains: np.ndarray  # Of the cut after each of the node's rows, in one column.
    spots: np.ndarray  # Those of the node's rows in one column,
    edges: np.ndarray  # the random cuts among them, with infinity last,
    sums: np.ndarray  # and the totals of `terms` on the left of each.
    offers: np.ndarray  # Each column's best gain in this node,
    at_root: np.ndarray  # and at the root.
    turns: np.ndarray  # The order in which the node tries the columns.
    parted: np.ndarray  # The node's rows, with the left side of a cut first.
    spare: np.ndarray  # Three rows of integers, which any step may overwrite.
    buckets: np.ndarray  # A hash table of the nodes that were cut, by signature.
