"""The page that describes the format keeps up with it. Its example reader runs with the docs."""

from pathlib import Path

from termsift.study.study import CELL_VARIABLES
from termsift_tasks.replication.variables import VARIABLES


def test_every_array_is_described():
    page = (Path(__file__).parents[2] / "docs/store.md").read_text("utf-8")
    assert [name for name in (*VARIABLES, *CELL_VARIABLES) if f"`{name}`" not in page] == []
