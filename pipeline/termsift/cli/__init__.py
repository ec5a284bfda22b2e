"""The command line. Each command imports what it needs when it runs, so that --help is instant."""

import atexit
import gc
import io
import logging
import sys
from typing import Annotated

import typer

import termsift
from termsift.cli import (
    analyse,
    apply,
    archive,
    compile,
    replay,
    run,
    select,
    studies,
    submit,
    upkeep,
)
from termsift_tasks.errors import TermsiftError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("run")(run.run)
app.command("submit")(submit.submit)
app.command("array-task", hidden=True)(submit.array_task)
app.command("status")(upkeep.status)
app.command("verify")(upkeep.verify)
app.command("merge")(upkeep.merge)
app.command("archive")(archive.archive)
app.command("reproduce")(archive.reproduce)
app.command("select")(select.select)
app.command("apply")(apply.apply)
app.command("export-model")(apply.export_model)
app.command("replay")(replay.replay)
app.command("compile")(compile.compile_all)
app.command("list")(studies.list_studies)
app.command("new")(studies.new)
app.command("summary")(analyse.summary)
app.command("table")(analyse.table)
app.command("compare")(analyse.compare)
app.command("convergence")(analyse.convergence)
app.command("report")(analyse.report)
app.command("export")(analyse.export)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"termsift {termsift.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Find the terms that belong in a model, and how far a selection method can be trusted."""


def main() -> None:
    atexit.register(gc.freeze)  # or each command would end by searching its libraries for garbage
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name need not be in the locale's alphabet
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it remarks on its own cache
    try:
        app(prog_name="termsift")
    except TermsiftError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        sys.exit(f"Error: {error.strerror or error}{place}")
    except MemoryError:
        sys.exit("Error: Out of memory. Use fewer samples, candidates or workers.")
