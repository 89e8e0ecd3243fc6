"""What all plots share: the style, the palette and the saving."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from streamfilter.common.errors import Failure
from streamfilter.io.terminal import printable

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
GREY = "#BBBBBB"
NAME_CHARACTERS = 40
_STYLE: Any = {
    "text.parse_math": False,  # a name with two dollar signs is a name
    "text.usetex": False,
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    "date.converter": "concise",
    "legend.frameon": False,
    "savefig.dpi": 130,
}


@contextmanager
def drawing(path: Path, width: float, height: float) -> Iterator[Any]:
    """Yield a figure of this many inches, and then save it."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width, height), layout="constrained")
        yield figure
        try:
            figure.savefig(path)
        except OSError as error:
            raise Failure(f"{path}: cannot be written: {error.strerror}.") from None


def caption(name: str) -> str:
    text = printable(name)
    return text if len(text) <= NAME_CHARACTERS else f"{text[: NAME_CHARACTERS - 3]}..."
