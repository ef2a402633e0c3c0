"""Which entities can stand on each side of a relation: households buy, and bananas are bought.

A role is the object's side of a relation or of its inverse. Roles that share an entity in training are of one
kind, and an entity is of the kinds of the roles that it has had.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from wgpnn_fast.arrays import Ints
from wgpnn_fast.history.index import History

UNKNOWN = -1
MOST_KINDS = 8
# With fewer events, roles may be apart by chance.
FEWEST_EVENTS = 100
# Taken off the logit of an entity of another kind. It leaves a rank, in case the rule breaks.
PENALTY = 20.0


def kinds_of_roles(facts: Ints, relation_count: int) -> tuple[int, ...]:
    """The kind of the answers to each relation and inverse, or nothing if all are of one kind."""
    roles = np.concatenate((facts[:, 1], facts[:, 1] + relation_count))
    groups = _join_roles(roles, np.concatenate((facts[:, 2], facts[:, 0])), 2 * relation_count)
    sizes = np.bincount(groups[roles], minlength=len(groups))
    largest = np.argsort(-sizes, kind="stable")[:MOST_KINDS]
    largest = largest[sizes[largest] >= FEWEST_EVENTS]
    if len(largest) < 2:
        return ()
    kinds = np.full(len(groups), UNKNOWN)
    kinds[largest] = np.arange(len(largest))
    return tuple(kinds[groups].tolist())


@njit(nogil=True, cache=True)
def _join_roles(roles: Ints, entities: Ints, role_count: int) -> Ints:
    """Each role's group, named by its first role."""
    groups, first_role = np.arange(role_count), np.full(entities.max() + 1, -1)
    for i, entity in enumerate(entities):
        if first_role[entity] < 0:
            first_role[entity] = roles[i]
        one, other = groups[first_role[entity]], groups[roles[i]]
        if one != other:
            for role in range(role_count):
                if groups[role] == max(one, other):
                    groups[role] = min(one, other)
    return groups


class Kinds:
    """The kinds in one history, as of any cut-off."""

    def __init__(self, history: History, trained: tuple[int, ...]) -> None:
        facts, known, relations = history.events.facts, len(trained) // 2, history.relation_count
        of_roles = np.full((2, relations), UNKNOWN)
        of_roles[:, :known] = np.reshape(trained, (2, known))
        self.of_roles, self.count = of_roles.ravel(), max(trained, default=UNKNOWN) + 1
        # When each entity first had each kind. The last column takes the unknown ones.
        self.since = np.full((history.entity_count * bool(trained), self.count + 1), np.iinfo(np.int64).max)
        if trained:
            for kinds, column in zip(of_roles, (2, 0), strict=True):
                np.minimum.at(self.since, (facts[:, column], kinds[facts[:, 1]]), facts[:, 3])

    def excluded(self, entities: Ints, cutoffs: Ints | int) -> NDArray[np.bool_]:
        """[n, kinds] whether each entity has been of some kind, but never of this one."""
        has_been = self.since[entities, :-1] < np.reshape(cutoffs, (-1, 1))
        return ~has_been & has_been.any(axis=1, keepdims=True)

    def wanted(self, relations: Ints) -> NDArray[np.bool_]:
        """[n, kinds] the kind that answers each relation."""
        return self.of_roles[relations, None] == np.arange(self.count)
