"""Tell a command's earlier output, which it may replace, from a user's file, which it may not."""

import contextlib
import hashlib
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from termsift_tasks.errors import TermsiftError

FIGURE_LIST = ".termsift-figures"  # the checksums of the plots that were saved in its folder


def check_replaceable(
    path: Path, overwrite: bool, is_earlier_output: Callable[[Path], bool] | None = None
) -> None:
    if overwrite or not path.exists():
        return
    with contextlib.suppress(OSError, ValueError):  # what cannot be read is not known to be ours
        if is_earlier_output and is_earlier_output(path):
            return
    raise TermsiftError(f"{path} exists. Choose another name, or add --overwrite.")


def is_report(path: Path) -> bool:
    """Whether it is the page of a study, and not that of a model."""
    with path.open("rb") as file:
        return bool(
            re.search(rb"<title>(?!A model of ).*: termsift report</title>", file.read(4096))
        )


def is_export(path: Path) -> bool:
    """Whether it is an export that no spreadsheet or data frame has saved again."""
    if path.suffix.lower() == ".csv":
        with path.open("rb") as file:
            header = file.readline(1 << 20)
        return bool(re.fullmatch(rb'(".*",)?"method","replication",".*"\n', header))
    from pyarrow.parquet import read_schema

    schema = read_schema(path)
    return {"method", "replication"} <= set(schema.names) and not schema.metadata


def move_figures(drafts: Path, folder: Path, overwrite: bool) -> None:
    """Move all of them to the folder, or none if one would replace a user's file."""
    listing = folder / FIGURE_LIST
    saved = set(listing.read_text("utf-8").split()) if listing.is_file() else set()
    plots = sorted(drafts.iterdir())
    for plot in plots:
        check_replaceable(folder / plot.name, overwrite, lambda old: _checksum(old) in saved)
    folder.mkdir(parents=True, exist_ok=True)
    listing.write_text("\n".join(sorted(saved | set(map(_checksum, plots)))), "utf-8")
    for plot in plots:
        shutil.move(plot, folder / plot.name)


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
