"""The options that `submit` and `run --cluster` share."""

from typing import Annotated

import typer

CLUSTERS = "slurm, pbs, sge or lsf"

Jobs = Annotated[int | None, typer.Option(help="How many batch jobs, at most. [default: 10]")]
Cores = Annotated[int | None, typer.Option(help="For each job. [default: the site's, or 1]")]
Memory = Annotated[str | None, typer.Option(help="For each job, such as 4GB.")]
Time = Annotated[str | None, typer.Option(help="Each job's limit, such as 2:30:00 or 90m.")]
Queue = Annotated[str | None, typer.Option(help="The queue or partition.")]
Account = Annotated[str | None, typer.Option(help="The account or project to charge.")]
Setup = Annotated[
    list[str] | None, typer.Option(help="A shell line to run first in each job. Repeatable.")
]
Directive = Annotated[
    list[str] | None, typer.Option(help="One more for the script, such as --qos=long. Repeatable.")
]
