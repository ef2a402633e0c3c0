"""Everything that gives the evidence model's weights their meaning. A run stores it, and opens by it.

Each default is the value of version 1, and never changes, since a run that lacks a field takes it. To change
the model, add a switch whose default is the old behaviour, set it in `describe`, and raise `VERSION`.
"""

from dataclasses import dataclass
from typing import NamedTuple

from wgpnn_fast.events.calendar import CYCLES
from wgpnn_fast.models.base import Description

VERSION = 2


class Limits(NamedTuple):
    """What bounds a query's cost, however long a hub's past."""

    # The most candidates from the pair's own past, from the rest of the subject's, and from the walks.
    from_pair: int = 256
    from_subject: int = 64
    from_walks: int = 32
    # Candidates come from this many latest events of a series, and an even sample of the older ones.
    latest: int = 512
    older: int = 128
    # A walk's hop reads 1, 2, 4 or 8 times this many events, and goes on from this many entities or half.
    hop: int = 16
    link_events: int = 16  # between the subject and a candidate, listed one by one
    slice_objects: int = 64  # a larger slice is sampled

    @property
    def candidates(self) -> int:
        return self.from_pair + self.from_subject + self.from_walks


class Scales(NamedTuple):
    """Factors that bring log(1 + feature) to about one."""

    recency: float = 8.0  # over the root of the last event's age
    duration: float = 8.0  # steps in a unit of the first event's age
    share: float = 30.0
    share_floor: float = 0.01  # added to a share's denominator
    walk: float = 300.0
    flag: float = 2.0


@dataclass(frozen=True, kw_only=True)
class EvidenceDescription(Description):
    limits: Limits = Limits()
    scales: Scales = Scales()
    inputs: tuple[str, ...] = ("counts", "walks", "flags")  # of `features.INPUTS`, in their columns' order
    age_edges: tuple[int, ...] = (1, 3, 8, 24, 80)  # between the age buckets of listed events
    role_kinds: tuple[int, ...] = ()  # see `kinds.py`
    doings: int = 0  # an entity's vector tells of so many of its latest events
    views: bool = False
    shared_ages: bool = False  # whether a relation's vectors for all ages have a common part

    # Letters only: the digits of numbered names say nothing about them.
    word_pattern: str = r"[^\W\d_]{2,}"
    most_words: int = 6  # of one name
    vocabulary: tuple[str, ...] | None = None  # rarest first; None takes it from the run's first names

    # An entity's own vector counts n / (n + this) after n events. Training also shows it the later ones.
    trust: float = 3.0
    activity_size: int = 16
    link_size: int = 32
    width: int = 64  # of the candidates' network
    prior_scale: float = 0.2  # brings the prior mean to the size of a feature
    # The conditions sum over many inputs; at full scale they would learn too fast, and overfit.
    query_scale: float = 0.5
    occurrence_weight: float = 1.0  # of the log-loss of whether each candidate is an answer, beside the UCE

    @property
    def cycles(self) -> tuple[str, ...]:
        return tuple(name for name in CYCLES if name in self.inputs)

    @property
    def age_buckets(self) -> int:
        return len(self.age_edges) + 1
