"""The one way to make an HTML page: a single file that needs no script, font or network.

A template extends `page.html`. Every value in it is escaped, and `table` and `plot` embed the rest.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from wgpnn_fast.output.text import Table, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def render_page(template: Path, **values: Any) -> str:
    """The page's text, for `files.write_text`."""
    environment = Environment(
        loader=FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    return environment.get_template(template.name).render(table=_table, plot=_plot, **values)


def _table(table: Table) -> Markup:
    kinds = ["text" if side == "<" else "number" for side in table.sides]

    def line(cells: list[str], tag: str) -> Markup:
        cell = Markup('<{0} class="{1}">{2}</{0}>')
        marked = (cell.format(tag, kind, printable(text)) for kind, text in zip(kinds, cells, strict=True))
        return Markup("<tr>{}</tr>\n").format(Markup().join(marked))

    return Markup('<div class="table"><table>\n<thead>{}</thead>\n<tbody>\n{}</tbody></table></div>').format(
        line(table.header, "th"), Markup().join(line(row, "td") for row in table.rows)
    )


def _plot(figure: "Figure", description: str) -> Markup:
    from wgpnn_fast.output.plots import svg_element

    return Markup('<figure role="img" aria-label="{}">{}</figure>').format(
        printable(description), Markup(svg_element(figure))
    )
