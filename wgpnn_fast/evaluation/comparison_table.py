"""A comparison as one table: for the terminal, in Markdown, in LaTeX, or as numbers."""

import re
from textwrap import fill
from typing import Any

import pandas as pd

from wgpnn_fast.evaluation.presentation import RANK_COLUMNS, WIDTH
from wgpnn_fast.output.files import TABLE_SUFFIXES, AnyPath, check_output, write_text
from wgpnn_fast.output.tables import write_table
from wgpnn_fast.output.text import Table, counted, printable

SUFFIXES = (".txt", ".md", ".tex", *TABLE_SUFFIXES)
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "±": r"$\pm$",
    "−": "$-$",
}

Comparison = dict[str, Any]


def write_comparison(result: Comparison, path: AnyPath, overwrite: bool = False) -> None:
    suffix = check_output(path, SUFFIXES, overwrite)
    if suffix in TABLE_SUFFIXES:
        write_table(as_frame(result), path, overwrite)
    else:
        spell = {".txt": as_text, ".md": as_markdown, ".tex": as_latex}[suffix]
        write_text(spell(result) + "\n", path, SUFFIXES, overwrite)


def as_text(result: Comparison) -> str:
    notes = (fill(printable(note), WIDTH) for note in _notes(result))
    return "\n\n".join(["\n".join(_table(result).lines()).replace("−", "-"), *notes])


def as_markdown(result: Comparison) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&$~#]", r"\\\g<0>", printable(text))

    table = _table(result)
    rule = [":--" if side == "<" else "--:" for side in table.sides]
    rows = [table.header, rule, *([escaped(cell) for cell in row] for row in table.rows)]
    return "\n\n".join(["\n".join(f"| {' | '.join(row)} |" for row in rows), *map(escaped, _notes(result))])


def as_latex(result: Comparison) -> str:
    """A `tabular` that needs no package. The notes are comments, for the author's caption."""
    table = _table(result)
    cells = [
        [printable(cell).translate(str.maketrans(_LATEX)) for cell in row]
        for row in [table.header, *table.rows]
    ]
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    columns = table.sides.replace("<", "l").replace(">", "r")
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
    return "\n".join([*(f"% {printable(note)}" for note in _notes(result)), *lines, r"\end{tabular}"])


def as_frame(result: Comparison) -> pd.DataFrame:
    """Fractions, unrounded."""
    rows = []
    for group in _rows(result):
        row = {"group": group["name"], "runs": len(group["runs"])}
        for key, spread in group["sd"].items():
            row |= {key: group[key], f"{key}_sd": spread}
        difference = group["difference"] or {}
        rows.append(row | {f"difference_{key}": difference.get(key) for key in ("mrr", "low", "high", "p")})
    frame = pd.DataFrame(rows)
    return frame.astype(dict.fromkeys(frame.columns[2:], float))


def _rows(result: Comparison) -> list[dict[str, Any]]:
    return [*result["groups"], result["baseline"]]


def _table(result: Comparison) -> Table:
    rows = [
        [
            group["name"],
            str(len(group["runs"]) or ""),
            *(_with_spread(group[key], group["sd"][key]) for key in RANK_COLUMNS),
            *_difference(group["difference"]),
        ]
        for group in _rows(result)
    ]
    return Table(["Model", "Runs", *RANK_COLUMNS.values(), "MRR gain", "95% interval", "p"], rows)


def _with_spread(mean: float, spread: float | None) -> str:
    return f"{100 * mean:.2f}" + ("" if spread is None else f" ± {100 * spread:.2f}")


def _difference(difference: dict[str, Any] | None) -> list[str]:
    def signed(key: str) -> str:
        return f"{100 * (difference or {})[key]:+.2f}".replace("-", "−")

    if difference is None:
        return ["", "", ""]
    if (p := difference["p"]) is None:
        return [signed("mrr"), "n/a", "n/a"]
    return [signed("mrr"), f"{signed('low')} to {signed('high')}", "<0.001" if p < 0.001 else f"{p:.3f}"]


def _notes(result: Comparison) -> list[str]:
    steps = counted(result["time_steps"], "time step")
    return [
        "Scores are in percent: the mean over a group's runs, ± their standard deviation. The gain is over "
        f"the first row. Its interval and p come from resampling the {steps}, and leave out the spread "
        "between seeds.",
        f"{result['protocol']['text']} That makes {result['facts']:,} answers.",
        *(f"Warning: {warning}" for warning in result["warnings"]),
    ]
