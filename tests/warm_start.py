"""Imported once by the fork server, so that each forked command starts with its kernels loaded."""

import contextlib
import tempfile

import pytest  # noqa: F401  (each fork imports the main script again)

import termsift
import termsift.cli.outcome
import termsift.clusters.array
from small_studies import narx

with contextlib.redirect_stdout(None), tempfile.TemporaryDirectory() as out:
    termsift.cli.outcome.print_outcome(termsift.run(narx(replications=2), out, workers=1), out)
