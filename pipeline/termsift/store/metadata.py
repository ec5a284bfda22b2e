"""A store's metadata: all but its results. That is Zarr's own files and the small arrays.

A manifest holds the checksum of each of its files, and a zip file holds a spare copy of them all.
While the metadata is being written there is no manifest, and readers use the spare copy. So they
never see half of a creation or an extension.
"""

import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import NamedTuple

from termsift.store.files import Files
from termsift.store.integrity import checksum, damaged, hex_checksum, seal, unseal
from termsift_tasks.errors import TermsiftError

FORMAT = 2
FORMAT_KEY = "termsift_format"
ZARR_JSON = "zarr.json"
SELECTOR = "selector"  # the dimension of the methods; `.sel` takes `method=` for itself
MEASURED = "measured"
RESOLVED = "resolved"
SETTINGS = f"{RESOLVED}/settings"
REVISIONS = f"{RESOLVED}/revision"
OPTIMUM_FROM = f"{RESOLVED}/optimum_from"
UPKEEP = "_termsift"
MANIFEST = f"{UPKEEP}/manifest.json"
SPARE = f"{UPKEEP}/skeleton.zip"  # as every format has called it
SPARE_SEAL = len(hex_checksum(b""))
LITTER = {".DS_Store", "desktop.ini", "Thumbs.db"}  # that file managers leave
METADATA_LOCK = "skeleton"  # as every format has called it


class Metadata(NamedTuple):
    checksums: dict[str, int]  # of all its files
    contents: dict[str, bytes]  # of all but the measured data at least
    is_settled: bool  # False if the files themselves may be incomplete


def is_begun(files: Files, label: str) -> bool:
    """Return whether there is a store, or False where one may be made.

    Anything that is not termsift's is refused.
    """
    names = set(files.names("")) - LITTER
    upkeep = {f"{UPKEEP}/{name}" for name in files.names(UPKEEP)} if UPKEEP in names else set()
    if upkeep & {MANIFEST, SPARE}:
        return True
    if names <= {UPKEEP}:
        return False
    _check_format(files.get(ZARR_JSON), label)
    if UPKEEP not in files.names(""):
        raise TermsiftError(f"{label} is not a termsift store, and is left alone. Name another.")
    if files.get(SPARE) is None:  # or else another run has only just made it
        raise lost(label)
    return True


def check_exists(files: Files, label: str) -> None:
    if not is_begun(files, label):
        raise TermsiftError(f"There is no termsift store at {label}. `termsift run` makes one.")


def read_metadata(files: Files, label: str, attempts: int = 3) -> Metadata:
    manifest = files.get(MANIFEST)
    if manifest is None:
        check_exists(files, label)
        return unsettled(whole_metadata(files, label))
    _check_format(files.get(ZARR_JSON), label)
    checksums = read_manifest(manifest)
    if checksums is None:
        raise damaged(label, MANIFEST, manifest)
    contents = files.get_all(
        key for key in checksums if not key.startswith(f"{MEASURED}/") or key.endswith(ZARR_JSON)
    )
    for key, content in contents.items():
        if checksum(content) != checksums[key]:
            if attempts and files.get(MANIFEST) != manifest:  # another run is extending the store
                return read_metadata(files, label, attempts - 1)
            raise damaged(label, key, content)
    return Metadata(checksums, {k: v for k, v in contents.items() if v}, is_settled=True)


def unsettled(contents: dict[str, bytes]) -> Metadata:
    return Metadata(_checksums(contents), contents, is_settled=False)


def write_metadata(files: Files, contents: Mapping[str, bytes]) -> None:
    """Write the spare copy, the files and the manifest. The caller holds the lock."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as spare:
        for key, content in contents.items():
            spare.writestr(zipfile.ZipInfo(key), content)
        spare.comment = bytes(SPARE_SEAL)
    unsealed = archive.getvalue()[:-SPARE_SEAL]
    files.put({SPARE: unsealed + hex_checksum(unsealed)})
    files.delete(MANIFEST)
    present = files.get_all(contents)
    # The root comes last, because to any other reader it is what makes the folder a Zarr store.
    files.put({k: v for k, v in contents.items() if v != present[k] and k != ZARR_JSON})
    files.put({ZARR_JSON: contents[ZARR_JSON]})
    files.put({MANIFEST: seal({"checksums": _checksums(contents)})})


def whole_metadata(files: Files, label: str) -> dict[str, bytes]:
    """Read all files of the metadata, from whichever copy is sound."""
    checksums = read_manifest(files.get(MANIFEST))
    contents = {key: content for key, content in files.get_all(checksums or ()).items() if content}
    if _checksums(contents) != checksums:
        contents = read_spare(files) or {}
    _check_format(contents.get(ZARR_JSON) or files.get(ZARR_JSON), label)
    if not contents or any(map(leads_outside, contents)):
        raise lost(label)
    return contents


def read_manifest(content: bytes | None) -> dict[str, int] | None:
    manifest = unseal(content or b"")
    return manifest["checksums"] if manifest else None


def read_spare(files: Files) -> dict[str, bytes] | None:
    """Read the spare copy, or return None if it is not sound.

    The zip file's comment is the checksum of all that precedes it.
    """
    content = files.get(SPARE) or b""
    if content[-SPARE_SEAL:] != hex_checksum(content[:-SPARE_SEAL]):
        return None
    with zipfile.ZipFile(io.BytesIO(content)) as spare:
        return {key: spare.read(key) for key in spare.namelist()}


def lost(label: str) -> TermsiftError:
    return TermsiftError(
        f"{label} has lost both copies of its description, in {UPKEEP}/. Restore that folder from "
        "a backup, or run the study into a new store."
    )


def leads_outside(key: str) -> bool:
    """Return whether a key names a file outside the store.

    A store may come from a stranger, and a repair writes the files that it names.
    """
    path = PureWindowsPath(key)  # which knows both kinds of separator
    return bool(path.anchor) or ".." in path.parts


def _checksums(contents: Mapping[str, bytes]) -> dict[str, int]:
    return {key: checksum(content) or 0 for key, content in contents.items()}


def _check_format(root: bytes | None, label: str) -> None:
    try:
        found = json.loads(root or b"")["attributes"][FORMAT_KEY]
        is_newer = found > FORMAT
    except ValueError, LookupError, TypeError:
        return
    if is_newer:
        raise TermsiftError(
            f"{label} has format {found}, and this termsift reads up to {FORMAT}. Upgrade termsift."
        )
