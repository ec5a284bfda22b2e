"""The procedure for differential equations: a search in a regression, and then the likelihood."""

import math
from collections.abc import Sequence

import numpy as np

from termsift_tasks.algebra.problems import Problems
from termsift_tasks.arrays import Ints
from termsift_tasks.candidates.family import Batch
from termsift_tasks.candidates.rates import RateTable
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import TermsiftError
from termsift_tasks.identification.estimate import Estimate, OutputTask
from termsift_tasks.identification.ode.collocation import HIDDEN
from termsift_tasks.identification.ode.search import FoundFlow, search_flow
from termsift_tasks.identification.procedure import Identification, Procedure
from termsift_tasks.models.model import Noise
from termsift_tasks.recording import Layout
from termsift_tasks.search.method import Method

SECONDS_PER_ENTRY = 4e-7  # of the whole table of the likelihood


class FlowProcedure(Procedure):
    """The last signal of each recording is its time."""

    def __init__(self, catalogue: Catalogue, method: Method, layout: Layout) -> None:
        unfit = {
            "noise": method.noise not in ("auto", "white"),
            "noise_lags": method.noise_lags,
            "tune": method.tune == "fresh",
        }
        for key in (key for key, is_asked in unfit.items() if is_asked):
            raise TermsiftError(
                f"{key} = {getattr(method, key)!r} does not go with differential equations. "
                "Leave it out."
            )
        super().__init__(catalogue, method, layout.signals, layout.outputs)
        self.samples = layout.samples

    def seconds(self) -> float:
        entries = self.samples * len(self.catalogue) * self.outputs**2
        return super().seconds() + self.models_noise * SECONDS_PER_ENTRY * entries

    def identify(self, batch: Batch, fresh: Sequence[Problems] = ()) -> Identification:
        return self.follow(batch)[0]

    def follow(
        self, batch: Batch, kept: Sequence[Ints] = ()
    ) -> tuple[Identification, list[FoundFlow]]:
        """Identify each recording, with its hidden path if the method fits the likelihood.

        `kept` has each equation's terms, if they are settled.
        """
        if not self.models_noise:
            return self.search(batch), []
        layout = Layout(tuple(self.signals), self.samples, self.outputs)
        quick = FlowProcedure(self.catalogue, self.method.quick, layout)
        identified, flows = quick.search(batch)._replace(procedure=self), []
        for index, recording in enumerate(batch.recordings):
            estimates = identified.first_estimates(index)
            if kept:
                estimates = list(map(_settled, estimates, kept, strict=True))
            flows.append(search_flow(estimates, recording))
            identified.staged.append(
                [_estimate(estimate.task, flows[-1]) for estimate in estimates]
            )
        return identified, flows

    def problems_of(self, batch: Batch, output: int) -> Problems:
        assert isinstance(batch.candidates, RateTable)
        return batch.problems._replace(targets=batch.candidates.targets(batch.recordings, output))

    def task(self, batch: Batch, index: int, output: int) -> OutputTask:
        assert isinstance(batch.candidates, RateTable)
        task = super().task(batch, index, output)
        targets = batch.candidates.targets(batch.recordings[index, None], output)
        return task._replace(problems=task.problems._replace(targets=targets))


def _settled(estimate: Estimate, chosen: Ints) -> Estimate:
    rules = estimate.task.rules
    offered = np.isin(np.arange(len(rules.free)), chosen)
    rules = rules._replace(forced=chosen, free=np.zeros_like(offered), offered=offered)
    return estimate._replace(task=estimate.task._replace(rules=rules), chosen=chosen)


def _estimate(task: OutputTask, found: FoundFlow) -> Estimate:
    """Return one equation. Its errors are about the path, and its outliers become gaps."""
    path, output = found.path, task.output
    owners, chosen = np.divmod(path.chosen, len(task.catalogue))
    is_for_output, is_sample = owners == output, path.grid.samples != HIDDEN
    values = task.recording.values.copy()
    values[output, path.grid.samples[is_sample]] = path.grid.measured[output, is_sample]
    sd = math.sqrt(path.variances.sensor[output])
    return Estimate(
        task._replace(recording=task.recording.with_values(values)),
        chosen[is_for_output],
        path.subset.coefficients[is_for_output],
        float(np.nansum(np.square(path.grid.measured[output] - path.states[output]))),
        path.score / task.outputs,
        noise=Noise(sensor_share=1.0, sd=sd, white_sd=sd),
        covariance=found.covariance[np.ix_(is_for_output, is_for_output)],
    )
