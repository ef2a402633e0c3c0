"""The words that entity names share, so that "Police (India)" can borrow from "India"."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wgpnn_fast.arrays import Ints, offsets_of
from wgpnn_fast.models.evidence.description import EvidenceDescription


class Words(NamedTuple):
    """Each entity's word ids, rarest first, as ragged rows."""

    offsets: Ints
    ids: Ints
    known: int  # the size of the vocabulary


def shared_words(names: Sequence[str], pattern: str) -> tuple[str, ...]:
    """The words that are in several names but not in most, rarest first."""
    counts = Counter(word for name in names for word in _split(name, pattern))
    shared = sorted((count, word) for word, count in counts.items() if 2 <= count <= len(names) / 2)
    return tuple(word for _, word in shared)


def words_of(names: Sequence[str], description: EvidenceDescription) -> Words:
    """Each name's rarest words in the vocabulary."""
    number = {word: index for index, word in enumerate(description.vocabulary or ())}
    split = (_split(name, description.word_pattern) for name in names)
    rows = [
        sorted(number[word] for word in words if word in number)[: description.most_words] for words in split
    ]
    ids = np.array([word for row in rows for word in row], np.int64)
    return Words(offsets_of(np.array([len(row) for row in rows], np.int64)), ids, len(number))


def _split(name: str, pattern: str) -> set[str]:
    return set(re.findall(pattern, name.casefold()))
