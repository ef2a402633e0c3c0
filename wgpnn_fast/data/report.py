"""What happened to the rows that were read."""

import logging
from dataclasses import dataclass, field
from typing import Any

LOG = logging.getLogger("wgpnn_fast")
# Bad rows that are listed one by one. All are counted.
LISTED_ROWS = 1000


@dataclass
class Report:
    """Rows are accepted or rejected; `duplicates` counts the events merged into an equal one."""

    rows: int = 0  # without titles, headers and blank rows
    duplicates: int = 0
    rejected: int = 0
    rejected_rows: list[dict[str, Any]] = field(default_factory=list)  # file, row, cause
    notes: list[str] = field(default_factory=list)
    # The first and last time as given, where steps are coarser.
    first: str | int | float | None = None
    last: str | int | float | None = None
    rounded: bool = False  # whether any time was moved back to the start of its step

    def warn(self, text: str) -> None:
        """A note that also goes to the log, and so to standard error."""
        self.notes.append(text)
        LOG.warning(text)

    def rejections(self, shown: int = 10) -> list[str]:
        """A line for each of the first bad rows, and one for the rest."""
        lines = [f"{bad['file']}, row {bad['row']}: {bad['cause']}" for bad in self.rejected_rows[:shown]]
        rest = self.rejected - len(lines)
        return [*lines, f"... and {rest:,} more"] if rest else lines
