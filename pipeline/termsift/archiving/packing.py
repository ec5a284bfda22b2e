"""`archive`: pack a store with all that is needed to compute it again. No code is imported."""

import hashlib
import json
import re
import sys
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import jinja2

from termsift.archiving import contents
from termsift.archiving.contents import PIECE, STORE, STUDY, STUDY_FILE, is_safe
from termsift.archiving.versions import requirements
from termsift.presentation.export import output_path, replacing
from termsift.presentation.text_tables import TextTable, as_markdown
from termsift.store.environment import FILE, recorded
from termsift.store.files import LocalFiles, Location, MemoryFiles
from termsift.store.integrity import environments_in
from termsift.store.metadata import MANIFEST, SPARE, whole_metadata, write_metadata
from termsift.store.store import Store, open_store
from termsift.store.stored_study import check_options_are_held, code_named
from termsift.study.needs import is_importable
from termsift.study.watching import file_digest
from termsift_tasks.errors import TermsiftError, unknown

MEANINGS = {
    contents.PAGE: "how to check the results and run the study",
    contents.REQUIREMENTS: "the version of each package",
    contents.CONTENTS: "each file's size and SHA-256",
    STUDY_FILE: "the study",
    f"{STORE}/": "the results, with the settings and any measured data",
}


def archive(
    path: Location,
    out: Location,
    folder: Location | None = None,
    include: Sequence[Location] = (),
    exclude: Sequence[str] = (),
    overwrite: bool = False,
) -> dict[str, int]:
    """Pack a study into a zip file, from which `reproduce` can check it anywhere.

    It holds the results, the study file, your modules, the files that they and the study read,
    the versions of the packages, and a page of instructions.

    Args:
        path: the store.
        out: the .zip file to write.
        folder: where the study's modules and files lie, if that is neither the current folder nor
            beside the store.
        include: further files, within that folder or the current one. A file that a compiled
            library or another program reads is not noticed otherwise.
        exclude: files not to pack, by their names in the study's folder.
        overwrite: replace `out` if it exists.

    Returns:
        The size in bytes of each file that was packed, with the store as one entry.

    Examples:
        >>> study = {"preset": "samad", "methods": {"ols": {}}}
        >>> results = termsift.run(study, "samad.zarr", replications=10)
        >>> list(termsift.archive("samad.zarr", "samad.zip"))
        ['study/study.toml', 'results.zarr/', 'requirements.txt', 'README.md', 'contents.json']
    """
    target, store = output_path(out, (".zip",)), open_store(path)
    if target.exists() and not overwrite:
        raise TermsiftError(f"{target} exists already. Choose another name, or add --overwrite.")
    code = _importable_code(store)
    environments = environments_in(store.records().values())
    if not environments:
        raise TermsiftError(f"{store.label} holds no results yet. Run the study first.")
    places = [Path(folder).expanduser()] if folder else []
    places += [
        Path.cwd(),
        *([store.files.root.parent] if isinstance(store.files, LocalFiles) else []),
    ]
    files = _users_files(store, environments, places, _several(exclude))
    files |= dict(_included(Path(file).expanduser(), places) for file in _several(include))
    with replacing(target) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as zipped:
        packer = _Packer(zipped)
        if (text := store.attributes.get("study_file")) and STUDY_FILE not in files:
            packer.add(STUDY_FILE, [text.encode()])
        for name, file in files.items():
            with file.open("rb") as opened:
                packer.add(name, iter(partial(opened.read, PIECE), b""))
        for key, content in _store_files(store):
            packer.add(f"{STORE}/{key}", [content])
        pins = requirements(environments, store.attributes.get("packages", {}))
        packer.add(contents.REQUIREMENTS, [pins.encode()])
        names = [*packer.sizes, contents.PAGE, contents.CONTENTS]
        packer.add(contents.PAGE, [_page(store, environments[-1], code, names).encode()])
        listed = {contents.FORMAT_KEY: contents.FORMAT, "files": packer.listed}
        packer.add(contents.CONTENTS, [json.dumps(listed, indent=1).encode()])
    return packer.sizes


class _Packer:
    def __init__(self, zipped: zipfile.ZipFile) -> None:
        self.zipped = zipped
        self.listed: dict[str, dict[str, object]] = {}
        self.sizes: dict[str, int] = {}

    def add(self, name: str, pieces: Iterable[bytes]) -> None:
        digest, size, entry = hashlib.sha256(), 0, zipfile.ZipInfo(name)
        entry.compress_type, entry.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
        with self.zipped.open(entry, "w", force_zip64=name.startswith(STUDY)) as file:
            for piece in pieces:
                digest.update(piece)
                size += file.write(piece)
        self.listed[name] = {"bytes": size, "sha256": digest.hexdigest()}
        shown = f"{STORE}/" if name.startswith(f"{STORE}/") else name
        self.sizes[shown] = self.sizes.get(shown, 0) + size


def _several(names: Sequence) -> Sequence:
    return [names] if isinstance(names, str | Path) else names


def _importable_code(store: Store) -> list[str]:
    code = [name.partition("#")[0] for name in code_named(store.settings)]
    for name in code:
        if not is_importable(name):
            raise TermsiftError(
                f"{name!r} lived in a script, a notebook or another function, so nobody else could "
                "import it. Define it at the top of a module, and run the study with that."
            )
    check_options_are_held(store, "Make it within a function of yours, and run the study with that")
    if code and "files" not in store.attributes:
        raise TermsiftError(
            f"{store.label} does not say which files its functions need. Run the study on it once "
            "more, which records its modules and keeps the results. Then pack any file that a "
            "function reads with --include."
        )
    return code


def _users_files(
    store: Store, environments: list[dict[str, str]], places: list[Path], exclude: Sequence[str]
) -> dict[str, Path]:
    """Find the modules and data files that the study needs.

    Each is known by its digest, so a store cannot make this pack a file that it has not seen.
    """
    needed = {key: {digest} for key, digest in store.attributes.get("files", {}).items()}
    needed |= recorded(environments, FILE)
    for key in exclude:
        if key not in needed:
            raise unknown("file", key, needed)
    files = {}
    for key, digests in sorted(needed.items()):
        if key in exclude:
            continue
        if not is_safe(key):
            raise TermsiftError(
                f"A function reads {key!r}, outside the study's folder, where nobody else has it. "
                "Move it there and run the study again, or leave it out with --exclude."
            )
        among = [*places, *map(Path, sys.path)] if key.endswith(".py") else places
        found = {file_digest(place / key): place / key for place in among[::-1]}
        if not (same := [found[digest] for digest in digests & found.keys()]):
            raise TermsiftError(
                f"{key!r} has been edited since the study last ran. Restore it, or run the study "
                "again, which keeps the results that still hold."
                if any(found)
                else f"The study needs {key!r}, which is not here. Name its folder with --folder, "
                "or leave it out with --exclude."
            )
        files[f"{STUDY}/{key}"] = same[0]
    return files


def _included(file: Path, places: list[Path]) -> tuple[str, Path]:
    for place in (place.resolve() for place in places):
        path = file.parent.resolve() / file.name if file.is_file() else place / file
        key = path.relative_to(place).as_posix() if path.is_relative_to(place) else ""
        if path.is_file() and is_safe(key):
            return f"{STUDY}/{key}", path
    raise TermsiftError(f"There is no file {str(file)!r} within the study's folder. Put it there.")


def _store_files(store: Store) -> Iterator[tuple[str, bytes]]:
    """Yield the store's files, each checked. Logs, locks and other files stay behind."""
    metadata, settled = whole_metadata(store.files, store.label), MemoryFiles()
    write_metadata(settled, metadata)
    yield from ((key, settled.get(key) or b"") for key in (*metadata, MANIFEST, SPARE))
    for chunk in store.recorded_chunks():
        record = store.files.get(store.record_key(chunk)) or b""
        keys = {
            store.key(chunk, name, method): (name, method)
            for name in store.variables
            for method in range(store.method_count)
        }
        for key, (name, method) in keys.items():
            if content := store.content(chunk, name, method):
                yield key, content
        if store.files.get(store.record_key(chunk)) != record:
            raise TermsiftError(f"A run is writing to {store.label}. Let it finish first.")
        yield store.record_key(chunk), record


def _page(store: Store, environment: dict[str, str], code: list[str], names: list[str]) -> str:
    attributes = store.attributes
    facts = {key: attributes[key] for key in ("name", "description", "created", "seed")}
    facts |= {"replications": store.replications, "methods": ", ".join(store.methods)}
    facts |= {"code": ", ".join(code)}
    facts |= {key: environment.get(key) for key in ("termsift", "python", "cpu", "system")}
    about = [(key, str(value)) for key, value in facts.items() if value not in ("", None)]
    held = [
        (name, MEANINGS.get(name, "a module" if name.endswith(".py") else "a file that is read"))
        for name in names
    ]
    version = re.match(r"\d+\.\d+", str(environment.get("python")))
    loader = jinja2.PackageLoader("termsift.presentation")
    templates = jinja2.Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
    return templates.get_template("archive.md").render(
        study=as_markdown(TextTable("The study", ["key", "value"], about, 2)),
        files=as_markdown(TextTable("The files", ["file", "holds"], held, 2)),
        python=version[0] if version else "3",
        code=code,
        has_study_file=STUDY_FILE in names,
    )
