"""From a name that a user typed to its id."""

import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property

from wgpnn_fast.errors import InputError

MOST_MATCHES = 5


class Names:
    """The entities or the relations of a run."""

    def __init__(self, kind: str, names: Sequence[str], among: Sequence[int] | None = None) -> None:
        """Only the ids `among` are found, if given: one side of bipartite data."""
        self.kind = kind
        self.names = names
        self.ids = {names[number]: number for number in (range(len(names)) if among is None else among)}

    def find(self, name: object) -> int | None:
        """The id of a name, which may be padded, or have its accents composed differently."""
        text = _text_of(name)
        for spelling in (text, *(unicodedata.normalize(form, text.strip()) for form in ("NFC", "NFD"))):
            if spelling in self.ids:
                return self.ids[spelling]
        return None

    def id_of(self, name: object) -> int:
        """As `find`, but an unknown name is an error that offers the closest."""
        if (number := self.find(name)) is not None:
            return number
        text = _text_of(name)
        if matches := self.closest(text.strip()):
            hint = f"The closest are {_quoted(matches)}."
        else:
            hint = f"None is close. The names look like {_quoted(list(self.ids)[:3])}."
        raise InputError(f"The run has no {self.kind} {_quoted([text])}. {hint}")

    def ids_in(self, text: object) -> list[int]:
        """The id of a name or, if there is no such name, the ids of the names that it lists with commas."""
        try:
            return [self.id_of(text)]
        except InputError:
            parts = [part.strip() for part in str(text).split(",")]
            if not any(part in self.ids for part in parts):
                raise
            return [self.id_of(part) for part in parts]

    def closest(self, text: str) -> list[str]:
        """Names that are nearly the text, then those that contain it, then those that resemble it."""
        wanted = folded(text)
        similar = get_close_matches(wanted, self._by_folded, n=MOST_MATCHES, cutoff=0.6)
        containing = sorted((name for name in self._by_folded if wanted in name), key=len)[:MOST_MATCHES]
        ranked = dict.fromkeys([*get_close_matches(wanted, similar, cutoff=0.8), *containing, *similar])
        return [name for key in ranked for name in self._by_folded[key]][:MOST_MATCHES]

    @cached_property
    def _by_folded(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name in self.ids:
            groups.setdefault(folded(name), []).append(name)
        return groups


def _text_of(name: object) -> str:
    # A frame's column of whole numbers turns to floats when it has a gap.
    return str(int(name) if isinstance(name, float) and name.is_integer() else name)


def folded(name: str) -> str:
    """Without case and accents, and with spaces for underscores."""
    letters = unicodedata.normalize("NFKD", name.casefold().replace("_", " "))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _quoted(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
