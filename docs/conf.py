"""Build the manual as a site: `sphinx-build --fail-on-warning docs site`.

The pages are plain Markdown, which reads as well in the repository. So what only the site needs,
its navigation and its copy of the changelog, is added here as they are read.
"""

from pathlib import Path
from typing import Any

import termsift

NAVIGATION = {
    "Guides": [
        *(f"guides/{page}" for page in ("plant", "knowledge", "online")),
        *(f"guides/{page}" for page in ("ode", "table", "paper", "rivals", "archive", "cluster")),
    ],
    "Explanation": [
        *(f"explanation/{page}" for page in ("candidates", "searches", "noise", "free-run")),
        "explanation/differential-equations",
        *(f"explanation/{page}" for page in ("trust", "choosing", "monte-carlo", "papers")),
        *("performance", "architecture", "explanation/bibliography"),
    ],
    "Reference": [
        *(f"reference/{page}" for page in ("python", "commands", "settings", "study-file")),
        *(f"reference/{page}" for page in ("own-code", "results", "reading-files", "model-files")),
        *("reference/dynamics", "reference/store", "reference/store-format", "changelog"),
    ],
}
CHANGELOG = Path(__file__).parents[1] / "CHANGELOG.md"

project, release = "termsift", termsift.__version__
extensions = ["myst_parser"]
myst_heading_anchors = 4
smartquotes = False  # which would turn an option's -- into a dash
highlight_language = "text"
html_theme = "furo"
html_title = f"termsift {release}"
html_static_path, html_css_files = ["_static"], ["site.css"]
html_show_copyright = html_copy_source = html_use_index = False


def complete(app: Any, page: str, source: list[str]) -> None:
    if page == "changelog":
        app.env.note_dependency(CHANGELOG)
        source[0] = CHANGELOG.read_text("utf-8").replace("](docs/", "](")
    source[0] = source[0].replace("../CHANGELOG.md", "changelog.md")
    if page == "index":
        for part, pages in NAVIGATION.items():
            lines = ["", "```{toctree}", ":hidden:", f":caption: {part}", *pages, "```", ""]
            source[0] += "\n".join(lines)


def setup(app: Any) -> None:
    app.connect("source-read", complete)
