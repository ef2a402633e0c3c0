"""The words that entity names share, so that "Police (India)" can borrow from "India"."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wgpnn_fast.data.arrays import Ints, offsets_of

# Letters only: the digits of numbered names say nothing about them.
_WORD = re.compile(r"[^\W\d_]{2,}")
MOST_WORDS = 6


class Words(NamedTuple):
    """Each entity's word ids, rarest first, as ragged rows."""

    offsets: Ints
    ids: Ints


def shared_words(names: Sequence[str]) -> dict[str, int]:
    """Ids of the words that are in several names but not in most, rarest first."""
    counts = Counter(word for name in names for word in _split(name))
    shared = sorted((count, word) for word, count in counts.items() if 2 <= count <= len(names) / 2)
    return {word: index for index, (_, word) in enumerate(shared)}


def words_of(names: Sequence[str], vocabulary: dict[str, int]) -> Words:
    """Each name's `MOST_WORDS` rarest words in the vocabulary."""
    rows = [sorted(vocabulary[word] for word in _split(name) if word in vocabulary) for name in names]
    ids = np.array([word for row in rows for word in row[:MOST_WORDS]], np.int64)
    return Words(offsets_of(np.array([min(len(row), MOST_WORDS) for row in rows], np.int64)), ids)


def _split(name: str) -> set[str]:
    return set(_WORD.findall(name.casefold()))
