"""However a table is saved, it is read as the clean one or is refused. It is never misread."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termsift import TermsiftError
from termsift.tables.options import TableOptions
from termsift.tables.reader import read_data

ROWS = 30
CLOCKS = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p"]


@st.composite
def saved_tables(draw):
    """A file's text, and the values that it stands for."""
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    values = (rng.normal(size=(2, ROWS)) * draw(st.sampled_from([1, 1e4]))).round(2)
    values[0, draw(st.integers(1, ROWS - 2))] = np.nan
    separator, mark = draw(st.sampled_from(",;\t|")), draw(st.sampled_from(".,"))
    lost = draw(st.sampled_from(["", "NA", "NaN", "null", "#N/A", "NAN"]))
    form, pad = draw(st.sampled_from(["{}", "{:.2f}", "{:.8E}"])), draw(st.sampled_from(["", " "]))
    cells = [
        [lost if np.isnan(v) else form.format(v).replace(".", mark) for v in row] for row in values
    ]
    stamps = pd.date_range("2024-03-01", periods=ROWS, freq="13h").strftime(
        draw(st.sampled_from(CLOCKS))
    )
    columns = [["y", *cells[0]], ["u", *cells[1]], ["time", *stamps], ["note", *["ok, dry"] * ROWS]]
    header, *rows = zip(*draw(st.permutations(columns)), strict=True)
    rows = rows[::-1] if draw(st.booleans()) else rows
    for extra in draw(st.lists(st.sampled_from([[], [""] * 4, ["# paused"]]), max_size=2)):
        rows.insert(draw(st.integers(0, len(rows))), extra)
    above = draw(st.sampled_from([[], [["Rig 4: y against u"], []]]))
    below = draw(st.sampled_from([[], [[], ["Exported by the historian"]]]))
    header = [draw(st.sampled_from([str, str.upper]))(name) for name in header]
    text, end = io.StringIO(), [""] * draw(st.integers(0, 1))
    csv.writer(
        text,
        delimiter=separator,
        lineterminator=draw(st.sampled_from(["\n", "\r\n", "\r"])),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    ).writerows([*above, *([pad + cell for cell in row] + end for row in [header, *rows]), *below])
    return draw(st.sampled_from(["", "\ufeff"])) + text.getvalue(), values


@settings(max_examples=200, deadline=None, derandomize=True)
@given(saved_tables())
def test_every_dialect_gives_the_same_series(tmp_path_factory, saved):
    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    path.write_bytes(saved[0].encode())
    signals = read_data(path, "y", None, TableOptions())
    np.testing.assert_array_equal(signals.values, saved[1])
    assert signals.sample_time == (13 * 3600, "s")


@pytest.mark.parametrize(
    ("usual", "late"),
    [("1.5;2.5", "1,5;2,5"), ("1,5;2,5", "1.500;2,5"), ("1;2", "1.500;2"), ("1.5;2.5", "0x1p3;1")],
)
def test_a_cell_far_down_that_breaks_the_files_habit_is_refused(tmp_path, usual, late):
    (tmp_path / "t.csv").write_text("\n".join(["u;y", *[usual] * 900, late]))
    with pytest.raises(TermsiftError, match=r"row 902|may group thousands"):
        read_data(tmp_path / "t.csv", "y", None, TableOptions())
