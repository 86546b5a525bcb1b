"""The common style of all plots, and their reproducible rendering."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from owc_embed.report.page import Plot

# Distinguishable with colour vision deficiency.
BLUE = "#0072b2"
ORANGE = "#d55e00"
GREEN = "#009e73"
GREY = "#8c959f"
BLACK = "#1f2328"

_STYLE: dict[Any, Any] = {
    "svg.hashsalt": "owc-embed",  # makes the element ids deterministic
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e6e8eb",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
}


def render_figure(draw_figure: Callable[[Figure], None], image_format: str = "svg") -> bytes:
    """Renders the figure that `draw_figure` draws, independently of the user's matplotlib settings."""
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(8.5, 4.2), layout="constrained")
        image = io.BytesIO()
        draw_figure(figure)
        metadata = {"Date": None, "Creator": None} if image_format == "svg" else None
        figure.savefig(image, format=image_format, dpi=150, metadata=metadata)
    return image.getvalue()


def create_plot_block(alt_text: str, draw_figure: Callable[[Figure], None], caption: str) -> Plot:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # names in any script also appear as text in the tables
        return Plot(render_figure(draw_figure), alt_text, caption)
