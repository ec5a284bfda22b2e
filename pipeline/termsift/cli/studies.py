"""`termsift list` and `termsift new`."""

import json
import re
import tomllib
from pathlib import Path
from typing import Annotated

import typer

from termsift.presentation.text_tables import print_table
from termsift_studies import TEMPLATE, bundled_studies, presets
from termsift_tasks.errors import TermsiftError, unknown


def list_studies() -> None:
    """List the bundled studies and the system presets."""
    studies = [
        (name, tomllib.loads(path.read_text("utf-8"))["description"])
        for name, path in bundled_studies().items()
    ]
    print_table(["study", "what it does"], studies, labels=2)
    systems = [(name, preset["system"]["equation"]) for name, preset in presets().items()]
    print_table(["preset", "equation"], systems, labels=2)


def new(
    name: Annotated[
        str, typer.Argument(metavar="[NAME]", help="The study's name, or its file.")
    ] = "my-study",
    like: Annotated[
        str | None,
        typer.Option(
            metavar="STUDY", help="Copy this bundled study, or the one that made this store."
        ),
    ] = None,
) -> None:
    """Write a commented study file to edit."""
    is_store = like and like not in bundled_studies() and ("/" in like or Path(like).is_dir())
    if like and not is_store and like not in bundled_studies():
        raise unknown("study", like, bundled_studies())
    path = Path(name if name.lower().endswith(".toml") else f"{name}.toml")
    if path.exists():
        raise TermsiftError(f"{path} exists already. Choose another name.")
    if like and is_store:
        text = _study_file_of(like)
    else:
        text = (bundled_studies()[like] if like else TEMPLATE).read_text("utf-8")
    heading = f"name = {json.dumps(path.stem, ensure_ascii=False)}"
    text = re.sub(
        r"(?m)^name = .*", lambda _: heading, re.sub(r"(?m)^paper = .*\n", "", text), count=1
    )
    path.write_text(text, "utf-8")
    print(f"Wrote {path}. Edit it, then pass it to `termsift run`.")


def _study_file_of(store: str) -> str:
    from termsift.store.store import open_store

    if text := open_store(store).attributes.get("study_file"):
        return text
    raise TermsiftError(
        f"{store} holds no study file: it was merged, or made by termsift 0.2.0 or from objects "
        "that no file can name. `termsift report` lists its settings."
    )
