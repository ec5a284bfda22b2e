"""How often a model's terms return when the search is repeated on subsamples."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from termsift.modelling.fit import Fit
from termsift.running.run import run
from termsift.study.cells import plain_settings
from termsift_tasks.sources.measured import USUAL_SUBSAMPLE

SHOWN_STRUCTURES = 5
RARE = 0.05  # a term outside the model that returns less often is not listed


def measure_stability(fit: Fit, replications: int, seed: int) -> dict[str, Any]:
    """Runs a study over the training data, with the candidates and the method of `fit`."""
    output, *inputs = fit.signals.names
    columns = dict(zip(fit.signals.names, fit.signals.values, strict=True))
    study = {
        "name": "stability",
        "data": {"file": columns, "output": output, "inputs": inputs},
        "candidates": plain_settings(fit.offer.family),
        "methods": {"search": plain_settings(fit.search.method)},
    }
    results = run(study, replications=replications, seed=seed).squeeze("method")
    selected = results["selected"].transpose("replication", "term").to_numpy() == 1
    names, in_model = results["term"].to_numpy(), {fit.offer.names[j] for j in fit.indices}
    shares = selected.mean(axis=0)
    structures = Counter(tuple(names[row].tolist()) for row in selected)
    return {
        "replications": replications,
        "subsample": USUAL_SUBSAMPLE,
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
        "caveats": list(_caveats(fit)),
    }


def _caveats(fit: Fit) -> Iterator[str]:
    yield "Stability is how often a term returns. It is not the probability that the term is real."
    if fit.choice:
        effect = (
            "That left the printed model unchanged."
            if fit.choice.verdict.chosen == 0
            else "That replaced the criterion's winner, so these shares describe the search that "
            "proposed the finalists, not the printed model's whole method."
        )
        yield (
            "The subsamples are searched by the criterion alone, while the "
            f"printed model was also judged by free run. {effect}"
        )
    if fit.offer.noise_names:
        yield "The subsamples are searched without the lagged-noise terms."
