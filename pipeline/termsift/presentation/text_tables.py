"""A table of rounded and worded figures, and its forms for a terminal, a paper and a page."""

import html
import itertools
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from termsift_tasks.errors import unknown

WIDTH = 100
UNWRAPPED = 10_000
GAP = "  "
PAGE_WIDTH = 66  # characters of a table that fit across LaTeX's text
TIGHT_PAGE_WIDTHS = {  # in smaller type, with narrower gaps
    r"\footnotesize\setlength{\tabcolsep}{2.5pt}": 86,
    r"\scriptsize\setlength{\tabcolsep}{2.5pt}": 98,
}
ASCII = {"±": "+/-", "²": "^2", "µ": "u"}
GREEK_NAMES = (
    "alpha beta gamma delta varepsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau "
    "varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega le ge infty"
)
GREEK = dict(zip("αβγδεζηθκλμνξπρστφχψωΓΔΘΛΞΠΣΦΨΩ≤≥∞", GREEK_NAMES.split(), strict=True))
LATEX = {
    **{letter: f"$\\{name}$" for letter, name in GREEK.items()},
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}"},  # at the start of a row they would extend the `\\`
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "²": r"\textsuperscript{2}",
    "µ": r"$\mu$",
    "–": r"\textendash{}",
    "`": r"\`{}",
}


class TextTable(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int  # leading columns that are not figures
    notes: Sequence[str] = ()
    bold: frozenset[tuple[int, int]] = frozenset()  # rows and columns; a terminal shows none
    bold_note: str = ""
    is_one_piece: bool = False  # LaTeX squeezes it before it lets columns continue below

    def marked_rows(self, escaped: Callable[[str], str], bold: str) -> list[list[str]]:
        """Each text is escaped, and where it is bold, put in the place of `bold`'s %s."""
        return [
            [
                bold % escaped(text) if text and (row, column) in self.bold else escaped(text)
                for column, text in enumerate(texts)
            ]
            for row, texts in enumerate(self.rows)
        ]

    @property
    def printed_notes(self) -> list[str]:
        """The notes for a format that can show bold type."""
        return [*self.notes, *filter(None, [self.bold_note])]

    def text(self, format: str = "table") -> str:
        """Write the table as `table`, `markdown`, `latex` or `html`."""
        if format not in WRITERS:
            raise unknown("format", format, WRITERS)
        return WRITERS[format](self)

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)


def as_text(table: TextTable, width: int = WIDTH) -> str:
    """Columns that do not fit continue below, beside the labels again. No digit is cut."""
    lines = [[_for_terminal(text) for text in row] for row in (table.headings, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def padded(text: str, column: int) -> str:
        space = " " * (widths[column] - cell_len(text))
        return text + space if column < table.labels else space + text

    parts = []
    width = max(width, sum(widths[: table.labels]) + WIDTH // 2)  # or labels would fill it
    for columns in _panels(widths, table.labels, width):
        panel = [GAP.join(padded(line[c], c) for c in columns) for line in lines]
        panel.insert(1, "-" * cell_len(panel[0]))
        parts.append("\n".join(line.rstrip() for line in panel))
    parts += [textwrap.fill(_for_terminal(note), WIDTH) for note in table.notes]
    return (_for_terminal(table.title) + "\n" if table.title else "") + "\n\n".join(parts) + "\n"


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], title: str = "", labels: int = 1
) -> None:
    """The first `labels` columns are set flush left, and the rest flush right."""
    print(as_text(TextTable(title, headings, list(rows), labels), UNWRAPPED))


def as_markdown(table: TextTable) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&$~^#!@]", r"\\\g<0>", printable(text))

    def line(row: Iterable[str]) -> str:
        return f"| {' | '.join(row)} |"

    rule = "|:--" * table.labels + "|--:" * (len(table.headings) - table.labels) + "|"
    rows = table.marked_rows(escaped, "**%s**")
    body = "\n".join([line(map(escaped, table.headings)), rule, *map(line, rows)])
    notes = map(escaped, table.printed_notes)
    return "\n\n".join([f"### {escaped(table.title)}", body, *notes]) + "\n"


def as_latex(table: TextTable) -> str:
    """A `table` that needs the booktabs package. Columns that do not fit continue below."""

    def escaped(text: str) -> str:
        text = printable(text).translate(str.maketrans(LATEX))
        text = re.sub(r"-(?=-)|'(?=')", r"\g<0>{}", text)  # or TeX would join them
        return re.sub(r"(?<![^ (])-(?=\d)", "$-$", text)

    def widths(lines: Iterable[Sequence[str]]) -> list[int]:
        return [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def across(lines: Iterable[Sequence[str]]) -> int:
        return sum(width + len(GAP) for width in widths(lines)) - len(GAP)

    heads, size, room = [table.headings], r"\small", PAGE_WIDTH
    ends = [r" \\"] * len(table.rows)
    if table.is_one_piece and across([*heads, *table.rows]) > room:
        heads, table, ends = _stacked(table)
        needed, sizes = across([*heads, *table.rows]), list(TIGHT_PAGE_WIDTHS.items())
        size, room = next((pair for pair in sizes if needed <= pair[1]), sizes[-1])
    rows = table.marked_rows(escaped, r"\textbf{\boldmath %s}")
    panels = []
    for columns in _panels(widths([*heads, *table.rows]), table.labels, room):
        top = (" & ".join(escaped(line[c]) for c in columns) + r" \\" for line in heads)
        lines = (
            " & ".join(row[c] for c in columns) + end for row, end in zip(rows, ends, strict=True)
        )
        alignment = "".join("l" if column < table.labels else "r" for column in columns)
        body = "\n".join([r"\toprule", *top, r"\midrule", *lines, r"\bottomrule"])
        panels.append(f"\\begin{{tabular}}{{{alignment}}}\n{body}\n\\end{{tabular}}")
    caption = escaped(" ".join([table.title + ".", *table.printed_notes]))
    head = f"\\begin{{table}}\n\\centering{size}\n\\caption{{{caption}}}\n\\smallskip\n"
    return head + "\n\n\\medskip\n".join(panels) + "\n\\end{table}\n"


def _stacked(table: TextTable) -> tuple[list[Sequence[str]], TextTable, list[str]]:
    """Narrow a table, by breaking its headings and putting each error below its figure.

    It returns the lines of the headings, the new table, and the LaTeX that ends each line.
    """

    def lines(parts: Iterable[list[str]]) -> list[Sequence[str]]:
        return [line for line in itertools.zip_longest(*parts, fillvalue="") if any(line)]

    heads = lines(re.split(r"(?<=\w\w_)(?=\w{3})| ", text, maxsplit=1) for text in table.headings)
    rows, ends, bold = list[Sequence[str]](), list[str](), set[tuple[int, int]]()
    for number, row in enumerate(table.rows):
        bold |= {
            (len(rows), column) for column in range(len(row)) if (number, column) in table.bold
        }
        stack = lines(
            [*([text] for text in row[: table.labels]), *map(_parts, row[table.labels :])]
        )
        rows += stack
        ends += [r" \\"] * (len(stack) - 1) + [r" \\[2pt]"]
    return heads, table._replace(rows=rows, bold=frozenset(bold)), ends


def _parts(entry: str) -> list[str]:
    """Split an entry into figure, error and count. The first two both get any unit or power."""
    text, _, count = entry.partition(" (of ")
    found = re.fullmatch(r"\(?(\S+) ± ([\d.]+)\)?(\S*)", text)
    figures = [found[1] + found[3], f"± {found[2]}{found[3]}"] if found else [text, ""]
    return [*figures, count and f"(of {count}"]


def as_html(table: TextTable) -> str:
    """Write a table for a notebook, which is told not to typeset what stands between two $."""
    title = f"<p><strong>{html.escape(table.title)}</strong></p>\n" if table.title else ""
    notes = "".join(f"<p><small>{html.escape(note)}</small></p>\n" for note in table.printed_notes)
    return f'<div class="tex2jax_ignore mathjax_ignore">\n{title}{html_rows(table)}{notes}</div>\n'


def html_rows(table: TextTable) -> str:
    """The `table` element alone."""

    def escaped(text: str) -> str:
        return html.escape(printable(text))

    def line(row: Sequence[str], tag: str) -> str:
        sides = ["left"] * table.labels + ["right"] * (len(row) - table.labels)
        cells = (
            f'<{tag} style="text-align:{side}">{text}</{tag}>'
            for side, text in zip(sides, row, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>\n"

    head = line(list(map(escaped, table.headings)), "th")
    body = "".join(line(row, "td") for row in table.marked_rows(escaped, "<strong>%s</strong>"))
    return f"<table>\n<thead>{head}</thead>\n<tbody>{body}</tbody></table>\n"


WRITERS: dict[str, Callable[[TextTable], str]] = {
    "table": as_text,
    "markdown": as_markdown,
    "latex": as_latex,
    "html": as_html,
}


def spreadsheet_text(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return "'" + text if text.lstrip().startswith(tuple("=+-@")) else text


def printable(text: str) -> str:
    """A line break in a name would split a row, and an escape code would command the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _for_terminal(text: str) -> str:
    """What the output's encoding lacks is spelt out, before the columns are measured."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    spelt = (c if c.encode(encoding, "ignore") else ASCII.get(c, ascii(c)[1:-1]) for c in text)
    return printable(text if text.isascii() else "".join(spelt))


def _panels(widths: list[int], labels: int, width: int) -> Iterator[list[int]]:
    columns = list(range(labels))
    for column in range(labels, len(widths)):
        needed = sum(widths[c] + len(GAP) for c in columns) + widths[column]
        if needed > width and len(columns) > labels:
            yield columns
            columns = list(range(labels))
        columns.append(column)
    yield columns
