"""Bundled studies, system presets, two data sets, and the figures that the papers print."""

import functools
import tomllib
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent
TEMPLATE = FOLDER / "templates" / "study.toml"


def bundled_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.toml"))}


def bundled_data() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("data/*.csv"))}


@functools.cache
def presets() -> dict[str, dict[str, Any]]:
    """Each preset's `system` and `candidates` tables."""
    return {
        name: {
            "system": file["every_system"] | system,
            "candidates": file["candidates"] | file.get("more_candidates", {}).get(name, {}),
        }
        for file in map(_read, ("templates/presets.toml", "templates/ode-presets.toml"))
        for name, system in file["systems"].items()
    }


def printed_figures(paper: str) -> dict[str, Any]:
    return _read(f"printed/{paper}.toml")


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((FOLDER / name).read_text("utf-8"))
