"""The look that all figures share, and their way into the page."""

import io
import itertools
import warnings
from collections.abc import Callable
from typing import ParamSpec

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

P = ParamSpec("P")

# Okabe and Ito's, which people with colour blindness can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777"]
INK, FAINT = "#1c2430", "#6b7480"
WIDTH = 9.6  # inches
_STYLE = {
    "svg.fonttype": "none",  # text stays text, in the browser's fonts
    "svg.hashsalt": "tolmach",
    "text.parse_math": False,
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e9ecf0",
    "legend.frameon": False,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], INK),
    **dict.fromkeys(["axes.edgecolor", "xtick.color", "ytick.color"], "#aab1bb"),
}


def drawn(draw: Callable[P, Figure | None], *arguments: P.args, **named: P.kwargs) -> Markup:
    """As inline SVG, in which matplotlib has escaped all text; empty if there is nothing to draw."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has other fonts
        if not (figure := draw(*arguments, **named)):
            return Markup()
        figure.savefig(
            text := io.StringIO(), format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    return Markup("<svg" + text.getvalue().partition("<svg")[2])


def panels(count: int, height: float = 3.0, across: int = 3) -> tuple[Figure, list[Axes]]:
    columns, rows = min(count, across), -(-count // across)
    figure = Figure((min(WIDTH, 3.0 + 3.3 * columns), height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def legend(figure: Figure) -> None:
    """One for all panels, below them."""
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if len(entries) > 1:
        widths = sorted((0.65 + 0.07 * len(label) for label in entries), reverse=True)  # in inches
        columns = max(1, sum(total <= figure.get_figwidth() for total in itertools.accumulate(widths)))
        figure.set_figheight(figure.get_figheight() + 0.25 * -(-len(entries) // columns))
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def short(text: str, most: int = 44) -> str:
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= most else text[: most - 1] + "…"
