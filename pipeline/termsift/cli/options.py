"""Arguments and options that several commands share."""

import re
from typing import Annotated

import typer

StudyArgument = Annotated[
    str, typer.Argument(metavar="STUDY", help="A TOML file, or a name from `termsift list`.")
]
StoreArgument = Annotated[str, typer.Argument(metavar="STORE", help="A store of results.")]
Out = Annotated[str | None, typer.Option(help="The store to write. [default: NAME.zarr]")]
Replications = Annotated[int | None, typer.Option(help="In place of the study's own count.")]
Seed = Annotated[int | None, typer.Option(help="In place of the study's own seed.")]
Workers = Annotated[int | None, typer.Option(help="How many to use. [default: one for each core]")]


def default_store(study_name: str) -> str:
    """In the current folder, whatever the name holds."""
    return re.sub(r"[^\w .+-]|^[.-]", "_", study_name) + ".zarr"
