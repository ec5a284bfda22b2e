"""`termsift archive` and `termsift reproduce`."""

from typing import Annotated

import typer

import termsift
from termsift.cli.interruption import ending_promptly
from termsift.cli.options import StoreArgument, Workers
from termsift.presentation.text_tables import print_table, printable
from termsift_tasks.errors import TermsiftError


def archive(
    store: StoreArgument,
    file: Annotated[str, typer.Argument(metavar="FILE", help="The .zip file to write.")],
    folder: Annotated[
        str | None,
        typer.Option(
            metavar="PATH",
            help="Where the study's modules and files lie. [default: here, or beside the store]",
        ),
    ] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Pack this file too. Repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Do not pack this file. Repeatable.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the zip file if it exists.")
    ] = False,
) -> None:
    """Pack a study so that others can check it.

    The zip file has the results, the study, your modules and data, the packages' versions and a
    page of instructions. Each file is listed, and nothing else is packed.
    """
    sizes = termsift.archive(store, file, folder, include or (), exclude or (), overwrite)
    print_table(["file", "bytes"], ((name, f"{size:,}") for name, size in sizes.items()))
    print(f"Wrote {file}. `termsift reproduce` checks it.")


def reproduce(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="An archive, or the folder that it unpacks to.")
    ],
    run_code: Annotated[
        bool, typer.Option("--run-code", help="Import and run the functions that the study names.")
    ] = False,
    sample: Annotated[
        int | None, typer.Option(metavar="N", help="Replications from each cell. [default: 10]")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Take every replication.")] = False,
    seed: Annotated[
        int | None, typer.Option(metavar="S", help="Of the sample. [default: a new one]")
    ] = None,
    workers: Workers = None,
) -> None:
    """Compute an archive's results again, and compare them.

    It says whether they agree bit for bit, to rounding, or not. The exit status is 1 if they do
    not, or if a file has been changed.
    """
    if everything and sample is not None:
        raise TermsiftError("--all and --sample exclude each other. Give one.")
    count = {"sample": sample} if everything or sample is not None else {}
    with ending_promptly("Nothing was changed."):
        found = termsift.reproduce(
            file, run_code, seed=seed, workers=workers, progress=True, **count
        )
    counts = found.counts.loc[:, found.counts.any() | (found.counts.columns != "timed_out")]
    rows = ([name, *(f"{n:,}" for n in row)] for name, *row in counts.itertuples())
    print_table(["method", *counts.columns], rows)
    said = "\n".join(map(printable, found.explanation.split("\n")))
    said += "" if everything else f"\n`--seed {found.seed}` draws this sample again."
    if found.verdict == "different":
        raise TermsiftError(said)
    print(said)
