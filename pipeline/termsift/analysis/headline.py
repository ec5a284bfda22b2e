"""The summary's short form, which ends every run. It reads little and imports nothing heavy."""

from functools import partial

from termsift.analysis.display.overview import (
    MOST_ROWS,
    PLUS_MINUS,
    basis,
    grid_overview,
    overview,
    pooled_overview,
)
from termsift.analysis.display.sheet import Sheet
from termsift.analysis.measures import (
    NEARNESS,
    OUT_OF_SAMPLE,
    WITH_TRUTH,
    WITHOUT_TRUTH,
    measures_of,
)
from termsift.analysis.pooling import pooled_measures
from termsift.analysis.results import Results
from termsift.analysis.scan import gather
from termsift.analysis.scores import criteria_by_method
from termsift.analysis.tallies.means import Counts, Means

ALWAYS = ("reached_cap", *NEARNESS, *OUT_OF_SAMPLE)
WARNINGS = {
    "reached_cap": "models reached the default max_terms",
    "free_run_diverged": "free runs diverged",
}


def headline(results: Results) -> list[Sheet]:
    """A study with too many rows is shown as its mean over cells."""
    given = measures_of(results)
    wanted = (*(WITH_TRUTH if "recovered" in given else WITHOUT_TRUTH), *ALWAYS)
    if "score" in wanted and len(set(criteria_by_method(results).values())) > 1:
        given.remove("score")  # side by side, they would be ranked
    precise = results.dataset.attrs.get("precision", {}).get("measure")
    names = [name for name in dict.fromkeys((*wanted, precise)) if name in given]
    frames = gather(results, [Counts, partial(Means, names)])
    counts, measures = (results.labelled(frames[name]) for name in ("counts", "measures"))
    sheets = []
    if len(counts) > MOST_ROWS and results.cells > 1 and len(measures):
        section = pooled_overview(counts, pooled_measures(results, frames["measures"]), measures)
        if results.cells <= MOST_ROWS:
            sheets.append(grid_overview(counts, measures).sheet())
    else:
        section = overview("", counts, measures, names)
    sheet = section.sheet(MOST_ROWS)
    notes = [basis(counts), *([PLUS_MINUS] if results.replications > 1 else []), *sheet.notes]
    for name, what in WARNINGS.items():
        own = measures[measures.index.get_level_values("measure") == name]
        if name not in sheet.headings and (count := round((own["mean"] * own["count"]).sum())):
            notes.append(f"{count:,} {what}.")
    return [*sheets, sheet._replace(notes=[" ".join(notes)])]
