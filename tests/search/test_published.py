"""Hald's cement as Abd Samad prints it, and NIST's certified least-squares problems."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

from termsift import select


@pytest.fixture(scope="module")
def hald():
    table = pd.read_csv(files("termsift_studies") / "data" / "hald_cement.csv")
    return table.drop(columns="y"), table["y"]


def assert_prints_as(values, printed):
    digits = [len(text.partition(".")[2]) for text in printed.split()]
    assert [f"{value:.{d}f}" for value, d in zip(values, digits, strict=True)] == printed.split()


def test_table_1(hald):
    found = select(*hald, "fsp", full_path=True)
    path = found.path
    assert path["term"].tolist() == ["x4", "x1", "x2", "x3"]
    assert_prints_as(path["r2"], "0.674542 0.972471 0.982335 0.982376")
    assert_prints_as(path["rmse"], "8.964 2.734 2.30874 2.44601")
    # The paper has n above the line, where the usual formula has n - 1.
    as_in_the_paper = 1 - (1 - path["adjusted_r2"]) * 13 / 12
    assert_prints_as(as_in_the_paper, "0.615368 0.964212 0.974485 0.97136")
    assert path["p_value"][2] < 0.05 < path["p_value"][3]
    assert found.terms == ["1", "x1", "x4"]


def test_table_2(hald):
    found = select(*hald, "dma")
    assert found.path["term"].tolist() == ["1", "x4", "x1", "x2", "x3"]
    assert_prints_as(found.path["rss"], "2715.8 883.87 74.762 47.973 47.864")
    assert_prints_as(abs(found.path["r2"]), "0.0000 0.6745 0.9725 0.9823 0.9824")
    assert (found.iterations, found.evaluations) == (4, 5 + 4 + 3 + 2)
    assert (found.total_iterations, found.total_evaluations) == (5, 15)


def test_table_3(hald):
    path = select(*hald, "dma", constant="absent").path
    assert path["term"].tolist() == ["x2", "x4", "x1", "x3"]
    assert_prints_as(path["rss"], "4675.141 1109.120 184.783 52.609")
    assert_prints_as(path["r2"], "-0.7215 0.5916 0.9320 0.9806")


def test_backward_finds_the_best_pair_that_forward_selection_misses(hald):
    found = select(*hald, "backward", constant="forced", n_terms=3)
    assert found.terms == ["1", "x1", "x2"]
    assert_prints_as([found.rss], "57.904")


@pytest.mark.parametrize("algorithm", ["fsp", "dma", "ols", "ga", "backward"])
@pytest.mark.parametrize(
    ("name", "degree", "digits"),
    [("filip", 10, 7), ("longley", None, 10), ("wampler1", 5, 8), ("wampler2", 5, 10)],
)
def test_nist_certified_values(reference_data, algorithm, name, degree, digits):
    table = pd.read_csv(reference_data / f"nist_{name}.csv", dtype=float)
    y = table.pop("y")
    X = table.to_numpy() ** np.arange(1, degree + 1) if degree else table
    certified = pd.read_csv(reference_data / "nist_certified.csv", index_col=[0, 1])["value"][name]
    expected = certified.filter(like="B")
    found = select(X, y, algorithm, n_terms=len(expected))
    np.testing.assert_allclose(found.coefficients, expected, rtol=10.0**-digits)
    residual_sd = np.sqrt(found.rss / (len(y) - len(expected)))
    assert residual_sd == pytest.approx(certified["residual_sd"], rel=1e-7, abs=1e-13 * y.max())
