"""Arguments and options that several commands share."""

import re
from typing import Annotated, Any

import typer


def text_option(meaning: str, metavar: str) -> Any:
    return typer.Option(help=meaning, metavar=metavar, show_default=False)


StudyArgument = Annotated[
    str, typer.Argument(metavar="STUDY", help="A TOML file, or a name from `termsift list`.")
]
StoreArgument = Annotated[str, typer.Argument(metavar="STORE", help="A store of results.")]
Out = Annotated[str | None, text_option("The store to write. [default: NAME.zarr]", "STORE")]
Replications = Annotated[
    int | None, text_option("How many in each cell, in place of the study's own count.", "N")
]
Seed = Annotated[int | None, text_option("In place of the study's own seed.", "S")]
Workers = Annotated[
    int | None,
    text_option("How many threads or processes to use. [default: one for each core]", "N"),
]
Recompute = Annotated[
    list[str] | None,
    typer.Option(
        metavar="METHOD", help="Replace the results of a method that has changed. Repeatable."
    ),
]
Drop = Annotated[
    list[str] | None,
    typer.Option(
        metavar="METHOD",
        help="Delete the results of a method, or a swept KEY=VALUE, that you have taken out of "
        "the study. Repeatable.",
    ),
]
RetryFailed = Annotated[
    bool,
    typer.Option(
        "--retry-failed", help="Compute again the replications in which a function failed."
    ),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace files that exist, which is otherwise refused.")
]

CLUSTERS = "slurm, pbs, sge or lsf"

Jobs = Annotated[int | None, text_option("The most batch jobs to start. [default: 10]", "N")]
Cores = Annotated[int | None, text_option("Each job's cores. [default: the site's, or 1]", "N")]
Memory = Annotated[str | None, text_option("Each job's memory, such as 4GB.", "SIZE")]
Time = Annotated[str | None, text_option("Each job's limit, such as 2:30:00 or 90m.", "TIME")]
Queue = Annotated[str | None, text_option("The queue or partition.", "NAME")]
Account = Annotated[str | None, text_option("The account or project to charge.", "NAME")]
Setup = Annotated[
    list[str] | None, text_option("A shell line to run first in each job. Repeatable.", "LINE")
]
Directive = Annotated[
    list[str] | None,
    text_option("A line for the batch system, such as --qos=long. Repeatable.", "TEXT"),
]


def default_store(study_name: str) -> str:
    """The store's path, which lies in the current folder whatever the name holds."""
    return re.sub(r"[^\w .+-]|^[.-]", "_", study_name) + ".zarr"
