"""A file as people save it gives the clean file's numbers, or a message with the mend."""

import struct

import numpy as np
import pandas as pd
import pytest
import scipy.io

from termsift import TermsiftError
from termsift.settings import build
from termsift.tables.options import TableOptions
from termsift.tables.reader import read_data

CLEAN = "u,y\n-0.5,1200.25\n2,\n1e-3,7\n"
VALUES = [[1200.25, np.nan, 7], [-0.5, 2, 0.001]]


@pytest.fixture
def read(tmp_path):
    def read(text, saved_as="utf-8", is_series=True, **options):
        (tmp_path / "t.csv").write_bytes(text.encode(saved_as))
        built = build(TableOptions, options)
        return read_data(tmp_path / "t.csv", "y", None, built, is_series=is_series)

    return read


def assert_clean(result):
    assert [name.lower() for name in result[0]] == ["y", "u"]
    np.testing.assert_array_equal(result[1], VALUES)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " ,  ").upper(),
        CLEAN + ",\n,\n",
        'Response of y to u, on the 3" rig\n\n' + CLEAN,
        "y,\n,\n" + CLEAN,
        CLEAN.replace("y\n", "y\n%,1/s\n"),
        CLEAN.replace("y\n", "y\nm3/h,\n[-],avg\n"),
        CLEAN + "\nExported on 2 May 2024\n# end\n",
        'u,y\n"-0,5","1 200,25"\n2,NA\n"0,001",7\n',
        "#  u \t y\n  -0.5   1200.25\n2 nan\n1e-3 7\n",
        ",u,y\n0,-0.5,1200.25\n1,2,\n2,1e-3,7\n",
        "when;u;y\n1.2.2024;-0,5;1200,25\n2.2.2024;2;\n3.2.2024;0,001;7\n",
        "Date,u,y,site\n45292,-0.5,1200.25,a\n45293,2,,b\n45294,1e-3,7,a\n",
        "time (s),u,y\n0.1,-0.5,1200.25\n0.2,2,\n0.3,1e-3,7\n",
    ],
)
def test_these_are_the_clean_file(read, text):
    assert_clean(read(text))


@pytest.mark.parametrize(
    ("text", "message", "mend"),
    [
        ('u,y\n-0.5,"1,200.25"\n2,\n1e-3,7\n', "row 2 .*--decimal", {"decimal": "."}),
        ("u;y\n-0,5;1.200,25\n2;\n0,001;7\n", "row 2 .*--decimal", {"decimal": ","}),
        (CLEAN.replace("2,\n", "2,?\n"), "'\\?' in row 3 .*--missing", {"missing": "?"}),
        (CLEAN.replace("2,\n", ",\n2,\n"), "Row 3 is empty.*--empty-rows", {"empty_rows": "skip"}),
        (CLEAN.replace(",", ":"), "--separator .*separator under", {"separator": ":"}),
        ("y,note,x\n" + CLEAN, "'u' in row 2", {"header_row": 2}),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(read, text, message, mend):
    with pytest.raises(TermsiftError, match=message):
        read(text)
    assert_clean(read(text, **mend))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("u;y\n1,234;5\n2,500;7\n", "may group thousands"),
        ("u;y\n1.234;5\n2.500;7\n", "may group thousands"),
        ("u,y\n0,5,1,25\n2,5,7,5\n", "row 2 has 4 cells"),
        ("u y\n1 2\n3\n4 5\n", "row 3 has 1 cells"),
        ("u,y\n1,2\noops,3\n4,5\n", "'oops' in row 3 of column 'u'"),
        ("u,y\n1 kg,2\n3 kg,3\n", "'1 kg' in row 2"),
        ("u,y\n1,2\ninf,3\n", "'inf' in row 3"),
        ("u,y,u\n1,2,3\n4,5,6\n", "'u' is used 2 times"),
        ("run,y\na,2\nb,3\nTotal,5\n", "Row 4 is labelled 'Total'"),
        ('u,y,note\n1,2,"a\n3,4,b\n5,6,c\n', "row 2 is not closed"),
        ('u,y,note\n1,2,"a\nb\nc\n', "row 2 is not closed"),
        ("run,y\na,2\nb,3\nc,1\nSum:,6\nCount,3\n", "Row 5 is labelled 'Sum:'"),
        ("id,y\n1,2\n2,3\n3,1\nTotal,6\n", "Row 5 is labelled"),
        ("site,y\neast,2\neast,3\nEast total,5\nwest,1\n", "Row 4 is labelled 'East total'"),
        ("site,y\n" + "a,2\nb,5\n" * 10 + "Gesamt,70\n", "Row 22 is the sum"),
        ("u,yy\n1,2\n", "Did you mean 'yy'"),
        ("u,y\n", "no rows"),
        ("", "No row names"),
    ],
)
def test_what_cannot_be_read_safely_is_refused(read, text, message):
    with pytest.raises(TermsiftError, match=message):
        read(text)


def test_another_encoding_must_be_named(read):
    with pytest.raises(TermsiftError, match="--encoding"):
        read(CLEAN, "utf-16")
    assert_clean(read(CLEAN, "utf-16", encoding="utf-16"))


def test_an_empty_row_matters_only_in_a_series(read):
    np.testing.assert_array_equal(read("y\n1\n\n2\n", empty_rows="gap")[1], [[1, np.nan, 2]])
    np.testing.assert_array_equal(read("y\n1\n\n2\n", is_series=False)[1], [[1, 2]])


def test_a_marker_stands_for_its_number_in_any_spelling(read):
    assert_clean(read(CLEAN.replace("2,\n", "2,-999.0\n"), missing=["-999"]))


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_every_format_keeps_the_digits(tmp_path, suffix):
    values = np.random.default_rng(0).normal(size=(2, 50)) * [[1], [1e-9]]
    values[0, 3] = np.nan
    days = pd.date_range("2024-01-01", periods=50)
    frame, path = (
        pd.DataFrame({"when": days, "U": values[1], "Y": values[0]}),
        tmp_path / f"t.{suffix}",
    )
    {"csv": frame.to_csv, "xlsx": frame.to_excel, "parquet": frame.to_parquet}[suffix](path)
    names, found = read_data(path, "y", None, TableOptions())[:2]
    assert names == ("y", "U")
    np.testing.assert_allclose(found, values, rtol=1e-15 if suffix == "xlsx" else 0)


def test_a_sheet_must_be_named_if_two_could_be_meant(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for sheet, y in {"first": [1, 2], "second": [3, 4]}.items():
            pd.DataFrame({"y": y}).to_excel(book, sheet_name=sheet, startrow=2, index=False)
    with pytest.raises(TermsiftError, match="--sheet"):
        read_data(tmp_path / "t.xlsx", "y", [], TableOptions())
    values = read_data(tmp_path / "t.xlsx", "y", [], TableOptions(sheet="second"))[1]
    assert values.tolist() == [[3, 4]]


@pytest.mark.parametrize("name", ["absent.csv", "t.xlsx", "t.parquet", "t.mat", "t.npy", "t.npz"])
def test_an_unreadable_file_is_named(tmp_path, name):
    for suffix in ("xlsx", "parquet", "mat", "npy", "npz"):
        (tmp_path / f"t.{suffix}").write_text(CLEAN)
    with pytest.raises(TermsiftError, match=name):
        read_data(tmp_path / name, "y", None, TableOptions())


@pytest.mark.parametrize("note", ['"', '"5 inch'])
def test_stray_quotation_marks_do_not_swallow_rows(read, note):
    with pytest.raises(TermsiftError, match=r"quotation mark .* row 3"):
        read(f"u,y,note\n1,2,a\n3,4,{note}\n5,6,{note}\n7,8,b\n")


def test_a_note_may_have_several_lines(read):
    assert_clean(read('u,y,note\n-0.5,1200.25,"wet, cold,\nrun 2"\n2,,\n1e-3,7,\n'))


@pytest.mark.parametrize("mark", ["#", "# "])
def test_a_row_that_is_commented_out_is_not_read_as_a_sample(read, mark):
    signals = read(f"# u y\n#\n1 2\n{mark}3 999\n5 6\n")
    np.testing.assert_array_equal(signals.values, [[2, np.nan, 6], [1, np.nan, 5]])
    assert "as a comment: row 2, 4" in signals.notes[0]


def test_a_compressed_file_is_not_blamed_on_its_encoding(tmp_path):
    pd.DataFrame({"y": [1.0, 3, 2]}).to_csv(tmp_path / "t.csv.gz")
    with pytest.raises(TermsiftError, match="Unpack"):
        read_data(tmp_path / "t.csv.gz", "y", None, TableOptions())


def test_a_category_may_have_a_totals_name(read):
    signals = read("quality,y\n" + "poor,2\naverage,3.5\n" * 15, is_series=False)
    assert signals.values.shape == (1, 30)


def test_a_last_value_may_equal_the_sum_by_chance(read):
    assert read("y\n" + "1\n-1\n" * 15 + "1\n1\n").values.shape == (1, 32)


def test_every_column_that_is_passed_over_or_costs_rows_is_named(read):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(40, 4)), columns=["y", "u", "holey", "sparse"])
    table.loc[:2, "holey"] = table.loc[5:, "sparse"] = np.nan
    table["warmth"] = [f"{value:.1f} degrees C" for value in rng.uniform(10, 30, 40)]
    table["specimen"], table["Patient ID"] = rng.permutation(40) + 1, rng.permutation(999)[:40]
    table["year"], table["cylinders"] = np.arange(1980, 2020), rng.integers(1, 9, 40)
    signals = read(table.to_csv(index=False), is_series=False)
    assert signals.names == ("y", "u", "holey", "year", "cylinders")
    passed, missing = signals.notes
    for name in ("'sparse' (a value in only 5", "'warmth' (text", "'specimen'", "'Patient ID'"):
        assert name in passed
    assert "'holey' in 3 of the 40 rows" in missing
    named = read_data(table, "y", ["specimen", "sparse"], TableOptions(), is_series=False)
    assert named.names == ("y", "specimen", "sparse")


@pytest.mark.parametrize("separator", [",", " ", "\t", ";"])
def test_columns_without_a_header_go_by_number(tmp_path, separator):
    table = np.array([[5, 2, 0.25], [3, 0.5, 2], [2, 7, 1.5]])
    np.savetxt(tmp_path / "t.txt", table, "%g", separator, header="made on the rig today")
    with pytest.raises(TermsiftError, match="by number, with --header-row"):
        read_data(tmp_path / "t.txt", "2", None, TableOptions())
    signals = read_data(tmp_path / "t.txt", "2", None, TableOptions(header_row=0))
    assert signals.names == ("c2", "c1", "c3")
    np.testing.assert_array_equal(signals.values, table.T[[1, 0, 2]])


@pytest.mark.parametrize("suffix", ["mat", "npz"])
def test_named_arrays_are_columns(tmp_path, suffix):
    y, u, *rest = values = np.random.default_rng(0).normal(size=(4, 30))
    arrays = {"y": y[:, None], "u": u[None], "X": np.array(rest), "Ts": 0.1, "y_test": y[:9]}
    path = tmp_path / f"t.{suffix}"
    scipy.io.savemat(path, arrays) if suffix == "mat" else np.savez(path, **arrays)
    signals = read_data(path, "y", None, TableOptions())
    assert signals.names == ("y", "u", "X1", "X2")
    np.testing.assert_array_equal(signals.values, values)
    assert "'Ts', 'y_test'" in signals.notes[0]


def test_a_struct_a_matrix_and_records_are_read_and_a_pickle_is_not(tmp_path):
    values = np.random.default_rng(0).normal(size=(2, 30))
    scipy.io.savemat(tmp_path / "struct.mat", {"rig": {"y": values[0], "u": values[1]}})
    np.save(tmp_path / "matrix.npy", values.T.astype(">f8"))
    np.save(tmp_path / "records.npy", np.rec.fromarrays(values, names="y,u"))
    for file, output in {"struct.mat": "rig.y", "matrix.npy": "c1", "records.npy": "y"}.items():
        signals = read_data(tmp_path / file, output, None, TableOptions())
        np.testing.assert_array_equal(signals.values, values)
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    with pytest.raises(TermsiftError, match="Object arrays"):
        read_data(tmp_path / "objects.npy", "c1", None, TableOptions())


def test_eight_thousand_columns(tmp_path):
    table = np.random.default_rng(0).normal(size=(4, 8000))
    header = ",".join(f"x{j}" for j in range(8000))
    np.savetxt(tmp_path / "t.csv", table, delimiter=",", header=header, comments="")
    signals = read_data(tmp_path / "t.csv", "x0", None, TableOptions(), is_series=False)
    np.testing.assert_array_equal(signals.values, table.T)


def test_the_codes_of_a_category_are_no_amounts(tmp_path):
    table = pd.DataFrame({"y": [1.5, 3, 2], "kind": pd.Categorical([7, 2, 7])})
    table.to_parquet(tmp_path / "t.parquet")
    for source in (table, tmp_path / "t.parquet"):
        signals = read_data(source, "y", None, TableOptions())
        assert signals.names == ("y",)
        assert "'kind'" in signals.notes[0]


def test_several_outputs_come_first():
    table = {"u": [1.5, 2], "b": [3.5, 1], "a": [0.5, 4]}
    signals = read_data(table, ["a", "b"], None, TableOptions())
    assert (signals.names, signals.outputs) == (("a", "b", "u"), 2)


def test_a_matlab_table_is_named_as_an_object(tmp_path):
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    # SciPy writes no objects. One has class 17, three names, and a matrix that refers to its data.
    scipy.io.savemat(path := tmp_path / "t.mat", {"x": np.arange(6, dtype=np.uint32)})
    header, matrix = path.read_bytes()[:128], path.read_bytes()[128:]
    names = b"".join(element(1, name) for name in (b"log", b"MCOS", b"table"))
    path.write_bytes(header + element(14, element(6, struct.pack("<II", 17, 0)) + names + matrix))
    with pytest.raises(TermsiftError, match=r"t.mat: It holds a MATLAB object.* writetable"):
        read_data(path, "y", None, TableOptions())


def test_what_a_mat_file_holds_in_place_of_arrays_is_named(tmp_path):
    path, records = tmp_path / "t.mat", np.rec.fromarrays([[1.0, 2], [3.0, 4]], names="y,u")
    cells = np.array([np.arange(3.0), np.arange(4.0)], object)
    for kind, value in {"struct array 'log'": records, "cell array 'log'": cells}.items():
        scipy.io.savemat(path, {"log": value})
        with pytest.raises(TermsiftError, match=f"{kind}.* Save each signal as a plain array"):
            read_data(path, "y", None, TableOptions())


@pytest.mark.parametrize("compressed", [False, True])
def test_a_mat_file_that_is_cut_short_is_called_so(tmp_path, compressed):
    path = tmp_path / "t.mat"
    scipy.io.savemat(path, {"y": np.sqrt(np.arange(500))}, do_compression=compressed)
    whole = path.read_bytes()
    for length in (0, 60, 130, 150, 2000):
        path.write_bytes(whole[:length])
        with pytest.raises(TermsiftError, match="cut short"):
            read_data(path, "y", None, TableOptions())
