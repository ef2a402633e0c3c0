"""Finds a table's header, and the column of each role."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches

from wgpnn_fast.errors import InputError
from wgpnn_fast.events.provenance import ReadOptions
from wgpnn_fast.reading.formats.table import Row, Table, clean
from wgpnn_fast.reading.times import is_date, is_open

NEEDED = ("subject", "relation", "object", "time")
# Best first. Each may be followed by "name" or "id".
USUAL_NAMES = {
    "subject": "subject head source src actor1 actor sender subj sub entity1 from who s h",
    "relation": "relation predicate relationship relationtype eventtext eventtype action verb rel pred "
    "edgetype interaction eventcode cameocode event type what r p",
    "object": "object tail target dst destination actor2 recipient receiver obj entity2 to whom o t",
    "time": "datetime timestamp eventdate eventtime date start startdate starttime startyear begin validfrom "
    "since time sqldate occurredat createdat day week month year step timestep ts when at from t",
    "end": "end enddate endtime endyear until validto validuntil to",
    "split": "split",
    "count": "",
}
PART_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
PART_NAMES |= dict.fromkeys(("valid", "validation", "val", "dev"), "valid")
_STARTS = ["start", "startdate", "starttime", "startyear", "begin", "validfrom", "since"]
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?", re.IGNORECASE)
# What pandas and polars call the columns of a file without a header.
_NO_NAME = re.compile(r"(?:column_?)?\d*")


@dataclass(frozen=True)
class Layout:
    positions: dict[str, int]  # by role, from 0
    header: list[str] | None
    first_row: int
    width: int
    notes: list[str]

    def names(self) -> dict[str, str]:
        """Each role's column, as its flag would name it."""
        header = self.header or []
        return {
            role: header[at]
            if at < len(header) and header[at] and header.count(header[at]) == 1
            else str(at + 1)
            for role, at in self.positions.items()
        }


def column_flags(options: ReadOptions) -> dict[str, str]:
    """The columns that options name, by role."""
    return {role: name for role in USUAL_NAMES if (name := getattr(options, f"{role}_column"))}


def key(name: str) -> str:
    """Source Name, source_name and sourceName are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


def find_layout(table: Table, given: Mapping[str, str], known: Mapping[str, str]) -> Layout:
    """`given` columns must exist. `known` ones, from a run's earlier data, are used if they do."""
    if table.header is None:
        header_row, header = _find_header(table.preview, {**known, **given})
    else:
        named = not all(_NO_NAME.fullmatch(name) for name in table.header)
        header_row, header = 0, list(map(clean, table.header)) if named else None
    rows = [row for row in table.preview if row[0] > header_row]
    notes: list[str] = []
    if header:
        first_row, width = header_row + 1, len(header)
        positions = _by_name(table.name, header, rows, given, known, notes)
    else:
        titles = 0 if table.header else next((n for n, row in enumerate(rows) if not _is_title(row[1])), 0)
        rows = rows[titles:]
        if not rows:
            raise InputError(f"{table.name} is empty.")
        widths = sorted(len(cells) for _, cells in rows)
        first_row, width = rows[0][0], widths[len(widths) // 2]
        numbered = {role: name for role, name in known.items() if name.isdecimal() and int(name) <= width}
        positions = _by_position(table, rows, width, {**numbered, **given})
    if len(set(positions.values())) < len(positions):
        raise InputError(f"{table.name}: one column is named for two roles. Check the --...-column flags.")

    found = f", header in row {header_row}" if header_row else "" if header else ", no header"
    if above := sum(number < (header_row or first_row) for number, _ in table.preview):
        found += f", {above} title row{'s' * (above > 1)} skipped"
    if width > len(positions):
        found += f", {width - len(positions)} of {width} columns not used"
    return Layout(positions, header, first_row, width, [f"{table.name}: {table.form}{found}.", *notes])


def _is_time(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or is_date(cell)


def _is_title(cells: list[str]) -> bool:
    return sum(map(bool, cells)) < 3 or cells[0].startswith("#") and not any(map(_is_time, cells))


def _find_header(preview: list[Row], wanted: Mapping[str, str]) -> tuple[int, list[str] | None]:
    """The first row with two column names, or else a row of words that stands above the first with a time."""
    names = {
        usual + end for text in USUAL_NAMES.values() for usual in text.split() for end in ("", "name", "id")
    }
    names |= {key(name) for name in wanted.values() if not name.isdecimal()}
    time_names = {*USUAL_NAMES["time"].split(), key(wanted.get("time", "time"))}
    above: Row | None = None
    for number, cells in preview:
        keys = set(map(key, cells))
        has_time = any(map(_is_time, cells))
        named = len(keys & names) >= 4 and keys & time_names if has_time else len(keys & names) >= 2
        if named and sum(map(bool, cells)) >= 3:
            return number, cells
        if sum(map(bool, cells)) >= len(NEEDED):
            if has_time:
                break
            above = above or (number, cells)
    return above or (0, None)


def _by_name(
    source: str,
    header: list[str],
    rows: list[Row],
    given: Mapping[str, str],
    known: Mapping[str, str],
    notes: list[str],
) -> dict[str, int]:
    keys = [key(name) for name in header]
    listing = ", ".join(name for name in header if name)
    ignored = {
        role
        for role, name in {**known, **given}.items()
        if name == "none" and role not in ("subject", "object", "time")
    }
    positions = {}
    for role, name in {**known, **given}.items():
        matches = [at for at, cell in enumerate(header) if cell == clean(name)]
        matches = matches or [at for at, cell in enumerate(keys) if cell and cell == key(name)]
        if role in ignored:
            continue
        if matches:
            positions[role] = _only(source, role, header, matches)
        elif name.isdecimal() and 1 <= int(name) <= len(header):
            if role in given or not any(usual in keys for usual in USUAL_NAMES[role].split()):
                positions[role] = int(name) - 1
        elif role in given:
            hint = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, header, n=1))
            raise InputError(f"{source} has no column {name!r} for --{role}-column.{hint} It has: {listing}.")

    for role, text in USUAL_NAMES.items():
        if role in positions or role in ignored:
            continue
        usual = text.split()
        if role == "time" and "end" not in ignored and set(keys) & set(USUAL_NAMES["end"].split()[:-1]):
            usual = _STARTS + usual
        free = [at for at in range(len(header)) if at not in positions.values() and keys[at] != "eventid"]
        found = [at for name in usual for end in ("name", "", "id") for at in free if keys[at] == name + end]
        if role in ("time", "end", "split"):
            found = [at for at in found if _suits(role, _cells(rows, at))] or found * (role == "time")
        if found:
            positions[role] = _only(
                source, role, header, sorted({at for at in found if keys[at] == keys[found[0]]})
            )
            if others := [
                repr(header[at]) for at in dict.fromkeys(found) if at != found[0] and keys[at] != "t"
            ]:
                notes.append(
                    f"The {role} is {header[found[0]]!r}; --{role}-column can choose {', '.join(others)}."
                )
    if missing := [role for role in NEEDED if role not in positions and role not in ignored]:
        flags = ", ".join(f"--{role}-column" for role in missing)
        raise InputError(
            f"{source} has no column with a usual name for: {', '.join(missing)}. Pass {flags} with a name "
            f"or a position from 1. Its columns are: {listing}."
        )
    return positions


def _only(source: str, role: str, header: list[str], matches: list[int]) -> int:
    if len(matches) > 1:
        places = " or ".join(str(at + 1) for at in matches)
        raise InputError(
            f"{source} has several columns {header[matches[0]]!r}. Pass --{role}-column {places}."
        )
    return matches[0]


def _cells(rows: list[Row], position: int) -> list[str]:
    return [cells[position] for _, cells in rows if position < len(cells) and cells[position]]


def _suits(role: str, cells: list[str]) -> bool:
    """Whether most filled cells hold what the role needs."""
    if role == "split":
        return 2 * sum(cell.lower() in PART_NAMES for cell in cells) > len(cells)
    return 2 * sum(_is_time(cell) or is_open(cell) for cell in cells) >= len(cells)


def _by_position(table: Table, rows: list[Row], width: int, given: Mapping[str, str]) -> dict[str, int]:
    """Subject, relation, object, time and perhaps an end. Dates are also found in another place."""
    margin = next(at for at in range(width + 1) if at == width or _cells(rows, at))
    needed = [role for role in NEEDED if (role, given.get(role)) != ("relation", "none")]
    if width < len(needed):
        raise InputError(
            f"{table.name} has {width} column{'s' * (width > 1)} when read as {table.form}, and "
            "needs a subject, relation, object and time. If the separator is another, pass --delimiter."
        )
    positions = {}
    for role, name in given.items():
        if name != "none" or role in needed:
            if not (name.isdecimal() and 1 <= int(name) <= width):
                raise InputError(f"{table.name} has no header, so --{role}-column must be from 1 to {width}.")
            positions[role] = int(name) - 1
    free = [at for at in range(min(margin, width - len(needed)), width) if at not in positions.values()]
    dated = [at for at in free if _holds_dates(_cells(rows, at))]
    if dated and "time" not in positions:
        positions["time"] = dated[0]
        free.remove(dated[0])
    for role in needed:
        if role not in positions:
            if not free:
                raise InputError(f"{table.name} has no column left for the {role}. Pass --{role}-column.")
            positions[role] = free.pop(0)
    after = positions["time"] + 1
    if "end" not in given and after in free and _holds_ends(rows, after):
        positions["end"] = after
    return positions


def _holds_dates(cells: list[str]) -> bool:
    return 2 * sum(not _NUMBER.fullmatch(cell) and (is_date(cell) or "##" in cell) for cell in cells) > len(
        cells
    )


def _holds_ends(rows: list[Row], position: int) -> bool:
    """Dates, or long numbers such as years that follow those before them. Others may be weights."""
    pairs = [cells[position - 1 : position + 1] for _, cells in rows if position < len(cells)]
    closed = [(start, end) for start, end in pairs if not is_open(end)]
    later = sum(len(start) == len(end) >= 4 and start <= end and _is_time(end) for start, end in closed)
    return _holds_dates(_cells(rows, position)) or later > 0.8 * len(closed)
