"""The history's counts as inputs of a network."""

import numpy as np

from wgpnn_fast.data.arrays import Floats

# The column of `History` counts that holds the plain number of events.
TOTAL = -2


def count_features(counts: Floats) -> Floats:
    """Logs of the decayed counts, and a recency that is 1 for the last step and 0 for never."""
    return np.column_stack((np.log1p(counts[:, :-1]), counts[:, -1] ** -0.5))
