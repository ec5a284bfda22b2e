"""How often a model's terms return when the whole procedure is repeated on subsamples."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from termsift.modelling.narx.training import NarxTraining
from termsift_tasks.arrays import Flags
from termsift_tasks.candidates.automatic import Automatic
from termsift_tasks.identification.structure.choice import procedure_for
from termsift_tasks.replication.batches import run_replications
from termsift_tasks.replication.experiment import Experiment
from termsift_tasks.sources.measured import USUAL_SUBSAMPLE, Measured
from termsift_tasks.streams import Streams, draw_without_replacement
from termsift_tasks.terms import output_term_name, term_name

SHOWN_STRUCTURES = 5
RARE = 0.05  # a term outside the model that returns less often is not listed
AT_ONCE = 25  # replications
CAVEAT = "Stability is how often a term returns. It is not the probability that the term is real."
MULTIPLIED_OUT = "The terms are counted as they are when the equation is multiplied out."


def measure_stability(training: NarxTraining, replications: int, seed: int) -> dict[str, Any]:
    """Repeat the training on subsamples of its data, and count the terms that return."""
    signals, outputs = training.layout.signals, training.layout.outputs
    groups = training.estimates[0].task.groups
    is_grouped = groups is not None and len(np.unique(groups)) > 1
    names, selected = (_on_groups if is_grouped else _on_rows)(training, replications, seed)
    keeps_centres = training.estimates[0].task.keeps_centres
    terms = training.terms
    if keeps_centres:  # each subsample has centres of its own
        terms = [[term_name(t, signals) for t in e.plain_sum()] for e in training.estimates]
    in_model = {
        output_term_name(n, i, signals, outputs) for i, chosen in enumerate(terms) for n in chosen
    }
    shares = selected.mean(axis=0)
    structures = Counter(tuple(names[row].tolist()) for row in selected)
    return {
        "replications": replications,
        "subsample": USUAL_SUBSAMPLE,
        "subsampled": "recordings" if is_grouped else "rows",
        "terms": [
            {"term": str(names[j]), "share": float(shares[j]), "in_model": names[j] in in_model}
            for j in np.argsort(-shares, kind="stable")
            if shares[j] >= RARE or names[j] in in_model
        ],
        "structures": [
            {"terms": list(terms), "share": count / replications}
            for terms, count in structures.most_common(SHOWN_STRUCTURES)
        ],
        "model_share": sum(n for t, n in structures.items() if set(t) == in_model) / replications,
        "caveats": [CAVEAT, *([MULTIPLIED_OUT] if keeps_centres else [])],
    }


def _on_rows(
    training: NarxTraining, replications: int, seed: int
) -> tuple[NDArray[np.str_], Flags]:
    """The candidates' names, and which of them each replication selected."""
    source = Measured(
        signals=training.signals.names,
        values=training.signals.values,
        outputs=training.layout.outputs,
    )
    family = training.family
    if isinstance(family, Automatic):
        family = family.listing(
            list(dict.fromkeys(t for e in training.estimates for t in e.plain_sum()))
        )
    experiment = Experiment(source, family, {"search": training.procedure.method})

    def select(first: int) -> Any:
        some = range(replications)[first : first + AT_ONCE]
        return run_replications(experiment, seed, some)["selected"][0] == 1

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        selected = np.vstack(list(threads.map(select, range(0, replications, AT_ONCE))))
    return np.array(experiment.catalogue.names), selected


def _on_groups(
    training: NarxTraining, replications: int, seed: int
) -> tuple[NDArray[np.str_], Flags]:
    """As `_on_rows`, but drawing whole groups, since a group's rows are not separate evidence."""
    batch, task, layout = training.identified.batch, training.estimates[0].task, training.layout
    assert task.groups is not None
    samples, method = task.recording.samples, training.procedure.method
    labels, groups = np.unique(task.groups[samples], return_inverse=True)
    streams, kept = Streams(seed, np.arange(replications)), round(USUAL_SUBSAMPLE * len(labels))
    drawn = draw_without_replacement(streams.states("subsample"), len(labels), kept)
    selected = []
    for index, some in enumerate(drawn):
        rows, stream = samples[np.isin(groups, some)], streams.of(slice(index, index + 1))
        part = training.family.batch(batch.recordings, layout, stream, rows[None])
        procedure = procedure_for(
            training.family, layout, training.family.catalogue(layout, len(rows)), method
        )
        found = procedure.identify(
            part._replace(weights=batch.weights, groups=batch.groups, has_clock=batch.has_clock)
        )
        selected.append(found.models().selected[0])
    names = [
        output_term_name(name, output, layout.signals, layout.outputs)
        for output in range(layout.outputs)
        for name in training.procedure.catalogue.names
    ]
    return np.array(names), np.array(selected)
