"""`termsift status`, `verify` and `merge`."""

import dataclasses
import json
from contextlib import suppress
from typing import Annotated

import typer

import termsift
from termsift.cli.interruption import ending_promptly
from termsift.cli.options import StoreArgument, Workers
from termsift_tasks.errors import TermsiftError

FAULTS_SHOWN = 20

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object in place of the text.")]


def status(store: StoreArgument, as_json: Json = False) -> None:
    """Show how much of a study is done. It also names its jobs' logs."""
    found = termsift.status(store)
    latest = found.submissions[-1] if found.submissions else None
    state = None
    with suppress(TermsiftError):  # the queue cannot be asked from here
        state = latest.state() if latest else None
    is_active = state.is_alive if state else None if latest else False
    if as_json:
        print(json.dumps({**dataclasses.asdict(found), "in_queue": is_active}, indent=2))
        return
    cells = f" in each of {found.cells:,} cells" if found.cells > 1 else ""
    print(f"{found.name}: {found.replications:,} replications{cells}")
    counts = {"done": found.done, "  diverged": found.diverged, "  failed": found.failed}
    counts |= {"not needed": found.not_needed} if found.not_needed else {}
    for name, count in (counts | {"missing": found.missing}).items():
        print(f"  {name:<11}{count:>{len(f'{found.total:,}')},} {count / found.total:7.1%}")
    if max(found.done_by_method.values()) > found.done:
        each = ", ".join(f"{name!r} has {count:,}" for name, count in found.done_by_method.items())
        print(f"A replication is done once every method has it. So far, {each}.")
    if latest:
        job = " ".join(filter(None, [f"Job {latest.job_id} ({latest.cluster})", state]))
        print(f"{job}. Its logs: {latest.logs}")
    if found.missing and not is_active:
        print("Unless a run is under way, run or submit the study again to continue.")


def verify(
    store: StoreArgument,
    repair: Annotated[
        bool, typer.Option("--repair", help="Restore or recompute what is found.")
    ] = False,
    study: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Its study file, if a repair needs functions beside it."),
    ] = None,
    workers: Workers = None,
) -> None:
    """Check every file of a store. The exit status is 1 if a fault remains."""
    with ending_promptly("Run this command again."):
        faults = termsift.verify(store, repair, study, workers, progress=True)
    for fault in faults[:FAULTS_SHOWN]:
        print(f"{fault.problem}: {fault.file}")
    count = f"{len(faults):,} file{'s' * (len(faults) > 1)}"
    if not faults:
        print(f"{store} is sound.")
    elif repair:
        print(f"Repaired {count}.")
    else:
        print(f"Found {count} damaged or missing. Add --repair to mend the store.")
        raise typer.Exit(1)


def merge(
    stores: Annotated[list[str], typer.Argument(metavar="STORE...", help="Two or more stores.")],
    out: Annotated[str, typer.Option(metavar="STORE", help="The store to write.")],
) -> None:
    """Join stores that differ in methods or sweep values."""
    with ending_promptly():
        termsift.merge(stores, out)
    found = termsift.status(out)
    print(f"Wrote {out}, with {found.done:,} replications.")
    if found.missing:
        print(
            f"{found.missing:,} more are not finished for every method. "
            "Run the joint study on it to complete them."
        )
