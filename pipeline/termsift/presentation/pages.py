"""HTML pages that need no other file and run no script."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from termsift.presentation.export import replacing
from termsift.presentation.text_tables import TextTable, html_rows


def write_html(path: Path, template: str, **values: Any) -> None:
    """Fill in one of the templates, and write it whole or not at all."""
    loader = jinja2.PackageLoader(__package__)
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    templates.tests["table"] = lambda part: isinstance(part, TextTable)
    page = templates.get_template(template).render(html_rows=html_rows, **values)
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")


def data_url(figure: Figure, dpi: int | None = None) -> str:
    """The figure as SVG. It bears no date, so that the same results give the same page."""
    svg, metadata = io.BytesIO(), dict.fromkeys(("Date", "Creator", "Type"))
    figure.savefig(svg, format="svg", dpi=dpi, metadata=metadata)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
