"""What was run, and with what, as far as the store itself says."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import termsift
from termsift.analysis.display.figures import label
from termsift.analysis.display.sheet import Sheet
from termsift.analysis.results import Results
from termsift.study.document import leaves

MOST_VALUES = 12


def study_sheets(results: Results) -> list[Sheet]:
    """A setting that differs between cells lists its values."""
    attributes = results.dataset.attrs
    design = [("seed", attributes.get("seed", "")), ("replications", f"{results.replications:,}")]
    design += _worded(attributes.get("precision", {}), "precision.")
    design += [(f"sweep.{key}", _listed(results.labels(key).tolist())) for key in results.keys]
    values: dict[str, dict[str, None]] = defaultdict(dict)
    for cell in results.settings:
        shown = {name: own for name, own in cell["methods"].items() if name in results.methods}
        for key, value in _worded(cell | {"methods": shown or cell["methods"]}):
            values[key][value] = None
    design += [(key, _listed(list(own))) for key, own in values.items()]
    made = [("created", attributes.get("created", "")), *_worded(attributes.get("environment", {}))]
    made.append(("this report", f"termsift {termsift.__version__}"))
    return [
        Sheet(title, ["key", "value"], [(key, label(value)) for key, value in rows], 2)
        for title, rows in (("Settings, with all defaults", design), ("Provenance", made))
    ]


def equations(results: Results) -> list[str]:
    """Each behind its swept value, if the one key that is swept chooses it."""
    texts = [
        " ".join(c["system"].get("equation", "").split()) for c in results.settings if "system" in c
    ]
    found = list(filter(None, dict.fromkeys(texts)))
    if len(results.keys) == 1 and len(found) == results.cells > 1:
        labels = results.labels(results.keys[0]).tolist()
        found = [f"{label(value)}: {text}" for value, text in zip(labels, found, strict=True)]
    return found[:MOST_VALUES]


def _worded(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in leaves(table, prefix):
        if value != []:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield key, text


def _listed(values: list[Any]) -> str:
    more = f"; and {len(values) - MOST_VALUES:,} more" if len(values) > MOST_VALUES else ""
    return "; ".join(map(label, values[:MOST_VALUES])) + more
