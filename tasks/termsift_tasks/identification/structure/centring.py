"""An equation of signals less their centres, written in the signals themselves.

Products keep their centres, as in `(y[t-1]-80.2)*(u[t-1]-50)`. Multiplied out they would be many
terms, which cancel one another's digits where a signal varies little about a large level.
"""

from collections.abc import Sequence

import numpy as np

from termsift_tasks.arrays import Floats
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.identification.estimate import Estimate, OutputTask
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import Term, term_name


def centres_of(values: Floats) -> Floats:
    """Return a median of each signal that is one of its values, and so has no more digits."""
    return np.nan_to_num(
        [
            np.nanquantile(signal, 0.5, method="lower") if not np.isnan(signal).all() else 0
            for signal in values
        ]
    )


def uncentred(
    estimate: Estimate,
    centres: Floats,
    signals: Sequence[int],
    whole: OutputTask,
    names: Sequence[str],
) -> Estimate:
    """`whole` has the recording as it was, with the centred signals at the places `signals`."""
    centred, old = estimate.task, estimate.task.terms.placed_terms(estimate.chosen)
    terms: list[Term] = [(), *(term for term in old if term)]
    change = np.zeros((len(terms), len(old)))  # from the old coefficients to the new
    for place, term in enumerate(old):
        row = (place + (old[0] != ())) * bool(term)
        change[row, place] = 1
        is_linear = len(term) == 1 and not term[0].function
        change[0, place] -= centres[term[0].signal] if is_linear else 0
        # A knot was one of the signal's values, and adding the centre back must not spoil that.
        places = (0.0 if is_linear else float(f"{f.at + centres[f.signal]:.15g}") for f in term)
        terms[row] = tuple(
            f._replace(signal=signals[f.signal], at=at) for f, at in zip(term, places, strict=True)
        )
    coefficients = np.einsum("ij,j->i", change, estimate.coefficients)
    coefficients[0] += centres[centred.output]
    history = centred.recording.history
    candidates = TermSet(terms, history)
    recording = whole.recording.with_samples(centred.recording.samples, history)
    catalogue = Catalogue(
        tuple(term_name(t, names) for t in terms), tuple(map(len, terms)), recording.rows
    )
    task = whole.with_candidates(recording, candidates, catalogue, centred.roots)
    covariance = estimate.covariance
    if covariance is not None:
        covariance = np.einsum("ik,kj->ij", change, np.einsum("kl,jl->kj", covariance, change))
    return estimate._replace(
        task=task,
        chosen=np.arange(len(terms)),
        coefficients=coefficients,
        covariance=covariance,
        alternatives={},
    )
