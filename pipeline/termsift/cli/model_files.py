"""The files that a command writes of a model."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from termsift.cli.earlier_output import check_replaceable
from termsift_tasks.errors import TermsiftError, located
lazy from termsift.modelling.narx.model import NarxModel
lazy from termsift.modelling.narx.predictions import Predictions
lazy from termsift.modelling.ode.model import OdeModel
lazy from termsift.modelling.ode.runs import OdeRuns


class ModelFiles(NamedTuple):
    model: Path | None = None
    predictions: Path | None = None
    report: Path | None = None
    exports: Sequence[Path] = ()

    def check(self, read: Sequence[Path], overwrite: bool) -> None:
        """Before the work starts. A file that the command reads is never replaced."""
        for path in self._paths():
            if path.exists() and any(source.exists() and path.samefile(source) for source in read):
                raise TermsiftError(f"{path} is read by this command. Write to another file.")
            check_replaceable(path, overwrite)

    def write_model(self, model: NarxModel | OdeModel, settings: dict[str, Any]) -> None:
        if not (self.model or self.exports):
            return
        from termsift.modelling.narx.saving import privacy_note, save_model
        from termsift.modelling.ode.model import save_ode
        from termsift.presentation.export import replacing
        from termsift.presentation.model_code import SUFFIXES, model_code

        if isinstance(model, NarxModel) and (note := privacy_note(model)):
            print(note, file=sys.stderr)
        if self.model:
            with replacing(self.model.expanduser()) as draft:
                if isinstance(model, OdeModel):
                    save_ode(draft, settings, model)
                else:
                    save_model(draft, settings, model)
        for path in self.exports:
            with replacing(path.expanduser()) as draft:
                code = model_code(model, SUFFIXES[path.suffix.lower()], path.stem)
                draft.write_text(code, "utf-8")

    def write_results(self, found: dict[str, Any], predicted: Predictions | OdeRuns) -> None:
        if not (self.predictions or self.report):
            return
        from termsift.presentation.model_report import write_predictions, write_report
        from termsift.presentation.ode_pages import write_ode_report

        if self.predictions:
            write_predictions(self.predictions.expanduser(), predicted.table())
        if self.report and isinstance(predicted, OdeRuns):
            write_ode_report(self.report, found, predicted)
        elif self.report and isinstance(predicted, Predictions):
            write_report(self.report, found, predicted)

    def _paths(self) -> Iterator[Path]:
        if not any(self):  # then nothing is imported
            return
        from termsift.presentation.export import output_path
        from termsift.presentation.model_code import SUFFIXES
        from termsift.presentation.model_names import check_function_name

        kinds = [(".json",), (".csv",), (".html", ".htm")]
        yield from (output_path(p, kind) for p, kind in zip(self[:3], kinds, strict=True) if p)
        for path in self.exports:
            yield output_path(path, tuple(SUFFIXES))
            if path.suffix.lower() != ".tex":
                with located(f"The function is named after its file, {path}"):
                    check_function_name(path.stem)
