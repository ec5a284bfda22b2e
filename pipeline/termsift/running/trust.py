"""`trust`: repeat a model's whole procedure on data from the model itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit
lazy import xarray as xr

from termsift.modelling.narx.residuals import ResidualTests
from termsift.modelling.narx.saving import model_table
from termsift.modelling.narx.stability import RARE
from termsift.modelling.narx.training import NarxTraining
from termsift.modelling.ode.training import OdeTraining
from termsift.running.run import run
from termsift.settings import build
from termsift.store.files import Location
from termsift.study.resimulated import Resimulated, ResimulatedOde
from termsift.study.study import Heading, Study
from termsift.study.sweep import Sweep
from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError
from termsift_tasks.replication.experiment import Experiment
from termsift_tasks.replication.intervals import LEVEL
from termsift_tasks.replication.variables import Status
lazy from termsift.modelling.narx.estimator import NARX
lazy from termsift.modelling.ode.estimator import ODE

USUAL_REPLICATIONS = 200
FEWEST_FOR_INTERVALS = 40  # so that one lies beyond each end
CAVEAT = (
    "All of this assumes that the model is true. It cannot show a term that was never offered or "
    "was too weak to be found, nor the bias that its absence gives the others, nor what the plant "
    "does on other inputs. How often a term is found is not the probability that it is real."
)


@dataclass(frozen=True, eq=False)
class Trust:
    """What the procedure would find if the model were true. `print` shows it.

    Attributes:
        terms: for each term of the model, its `coefficient`, the share of replications in which
            it was `found`, the 95% interval from `low` to `high` that allows for selection, and
            the one from `plain_low` to `plain_high` that ignores it.
        others: the share for each other term that was found in at least 5%.
        recovered: the share in which exactly the model's terms were found.
        replications: those that count, since their simulation did not diverge.
        caveats: what it cannot show.
        results: the study's, as from `run`.
    """

    terms: pd.DataFrame
    others: pd.Series[float]
    recovered: float
    replications: int
    caveats: list[str]
    results: xr.Dataset

    def as_dict(self) -> dict[str, Any]:
        """As plain values for JSON, without the results."""
        terms = self.terms.astype(object).where(self.terms.notna(), None)
        return {
            "replications": self.replications,
            "recovered": self.recovered,
            "terms": terms.reset_index().to_dict("records"),
            "others": [{"term": term, "found": share} for term, share in self.others.items()],
            "caveats": self.caveats,
        }

    def __repr__(self) -> str:
        from termsift.presentation.model_text import as_plain_text, trust_parts

        return as_plain_text(trust_parts(self.as_dict()))

    def _repr_html_(self) -> str:
        from termsift.presentation.model_text import as_notebook_html, trust_parts

        return as_notebook_html(trust_parts(self.as_dict()))


def trust(
    model: NARX | ODE | NarxTraining | OdeTraining,
    replications: int = USUAL_REPLICATIONS,
    *,
    seed: int = 0,
    out: Location | None = None,
    workers: int | None = None,
    client: Any = None,
    progress: bool = False,
) -> Trust:
    """How often each term would be found if the model were true, and intervals that allow for it.

    Each replication drives the model with the training inputs and with fresh noise of the kind that
    was found, and then chooses a model with the same settings. It refuses a committee, which claims
    no term as true, a model that was fitted with sample weights, and models whose centres move
    with each recording, such as RBFs.

    Args:
        model: a `NARX` or an `ODE` that was fitted, not loaded.
        replications: how many recordings to simulate. The intervals need at least 40.
        seed: for their noise.
        out: a store to keep the study in, which a later call can extend. It holds a copy of your
            data.
        workers: as for `run`.
        client: as for `run`.
        progress: as for `run`.

    Returns:
        A `Trust`.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> u = rng.uniform(-1, 1, 300)
        >>> y = np.roll(u, 1) ** 2 + rng.normal(0, 0.05, 300)
        >>> model = termsift.NARX(2, 2, degree=2).fit(u, y)
        >>> termsift.trust(model, replications=40).terms["found"].to_dict()
        {'u[t-1]^2': 1.0}
    """
    training: object = cast("NARX", model)._training if hasattr(type(model), "_training") else model
    if not isinstance(training, NarxTraining | OdeTraining):
        raise TermsiftError(
            f"A {type(model).__name__} is no NARX or ODE. Give one that has been fitted."
        )
    source = _source(training) if isinstance(training, NarxTraining) else _ode_source(training)
    experiment = Experiment(source, training.family, {"procedure": training.procedure.method})
    heading = build(Heading, {"name": "trust", "seed": seed, "replications": replications})
    study = Study(heading, Sweep({}), [experiment])
    results = run(study, out, workers=workers, client=client, progress=progress)
    outcomes = results[["status", "selected", "coefficient"]].isel(selector=0)
    outcomes = outcomes.isel(replication=slice(replications)).load()
    counted = outcomes.isel(replication=(outcomes["status"] == Status.OK.value).values)
    count, truth = counted.sizes["replication"], source.truth()
    if not count:
        raise TermsiftError(
            "With its noise, the model diverged in every replication, so it cannot be the plant. "
            "Fit one of lower degree."
        )
    names = pd.Index(counted["term"].values.tolist(), name="term")
    selected = pd.DataFrame(counted["selected"].values == 1, columns=names)
    coefficients = pd.DataFrame(counted["coefficient"].values, columns=names)[list(truth)]
    shares = selected.mean()
    others = shares.drop(list(truth)).sort_values(ascending=False, kind="stable")
    return Trust(
        terms=_terms(training, pd.Series(truth, coefficients.columns, float), shares, coefficients),
        others=others[others >= RARE],
        recovered=float((selected == names.isin(list(truth))).all(axis=1).mean()),
        replications=count,
        caveats=list(_caveats(training, count, replications)),
        results=results,
    )


def _source(training: NarxTraining) -> Resimulated:
    is_polynomial = training.family.family == "polynomial"
    is_centred = is_polynomial and any(factor.at for factor in training.model.core.factors)
    if training.model.is_committee or is_centred:
        what = "a committee" if training.model.is_committee else "centred on its data"
        raise TermsiftError(
            f"This model is {what}: its terms serve to simulate, and no search would find them "
            "again. Judge it by its held-out error and its bands, or fit with "
            'choose_by="criterion" to test one equation.'
        )
    if training.family.family == "rbf":
        raise TermsiftError(
            "Each replication would place its own centres, so no RBF could be found again. "
            "Judge this model by its bands and on held-out data."
        )
    if training.estimates[0].task.weights is not None:
        raise TermsiftError("A study cannot repeat sample_weight. Fit the model without it.")
    table = model_table({}, training.model)
    return Resimulated(
        signals=training.signals.names,
        values=training.cleaned,
        outputs=training.layout.outputs,
        model=table,
    )


def _ode_source(training: OdeTraining) -> ResimulatedOde:
    signals, outputs = training.signals.names, training.signals.outputs
    return ResimulatedOde(
        signals=signals, values=training.cleaned, outputs=outputs, model=training.model.table({})
    )


def _plain_reach(training: NarxTraining | OdeTraining) -> Floats:
    """Return half the width of each interval that ignores selection."""
    if isinstance(training, OdeTraining):
        return ndtri((1 + LEVEL) / 2) * np.concatenate(training.model.standard_errors)
    return np.concatenate(
        [
            stdtrit(max(estimate.task.recording.rows - len(estimate.chosen), 1), (1 + LEVEL) / 2)
            * training.model.standard_errors(output)[: len(estimate.chosen)]
            for output, estimate in enumerate(training.estimates)
        ]
    )


def _terms(
    training: NarxTraining | OdeTraining, estimates: Any, shares: Any, coefficients: pd.DataFrame
) -> pd.DataFrame:
    """Make the table of the model's terms, with their intervals.

    An interval reaches as far on both sides as the replications stray on either.

    A term that is not found counts as 0. So a term that may be chance has 0 in its interval, and
    one that selection or a penalty has pushed aside has the way back in it.
    """
    plain = _plain_reach(training)
    strays, tail = (coefficients - estimates).to_numpy(), (1 + LEVEL) / 2
    farthest = np.quantile([strays, -strays], tail, axis=1, method="higher").max(axis=0)
    reach = np.fmax(farthest, plain) if len(strays) >= FEWEST_FOR_INTERVALS else np.nan
    columns = {"coefficient": estimates, "found": shares[estimates.index]}
    columns |= {"low": estimates - reach, "high": estimates + reach}
    return pd.DataFrame(columns | {"plain_low": estimates - plain, "plain_high": estimates + plain})


def _caveats(training: NarxTraining | OdeTraining, count: int, asked: int) -> Iterator[str]:
    yield CAVEAT
    yield from _doubts(training) if isinstance(training, NarxTraining) else training.doubts
    if count < asked:
        yield f"In {asked - count:,} more replications the model diverged. They are left out."
    if count < FEWEST_FOR_INTERVALS:
        yield f"Intervals that allow for selection need {FEWEST_FOR_INTERVALS} replications."


def _doubts(training: NarxTraining) -> Iterator[str]:
    outputs = range(training.layout.outputs if training.recording.history else 0)
    if not all(
        ResidualTests(training.model, training.recording, output).passed for output in outputs
    ):
        yield (
            "The residuals fail their correlation tests, so the model is probably not true, and "
            "these figures are likely to flatter it."
        )
    if any(noise.loudest > 1 or noise.outliers for noise in training.noises):
        yield "The simulated noise is normal and steady, without the data's loud rows or outliers."
    if any(estimate.shared_sd for estimate in training.estimates):
        yield "The simulated rows share no error, as the rows of one of your recordings do."
    if training.family.family == "piecewise":
        yield "A threshold that is a quantile of an output moves a little with each replication."
