"""An archive's layout and its list of contents, and how it is unpacked without trusting it."""

import hashlib
import json
import ntpath
import shutil
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from termsift.store.metadata import leads_outside
from termsift_tasks.errors import TermsiftError

FORMAT, FORMAT_KEY = 1, "termsift_archive"
CONTENTS, PAGE, REQUIREMENTS = "contents.json", "README.md", "requirements.txt"
STUDY, STORE = "study", "results.zarr"  # folders
STUDY_FILE = f"{STUDY}/study.toml"
LARGEST_LIST = 2**30
PIECE = 2**20


def is_safe(name: str) -> bool:
    """Return whether a file of this name stays within its folder, on any system."""
    parts = name.split("/")
    is_odd = any(part.strip(" .") == "" or ntpath.isreserved(part) for part in parts)
    return not (leads_outside(name) or is_odd or set(name) & set("\\:") or not name.isprintable())


def unpack(archive: Path, folder: Path) -> list[str]:
    """Copy the listed files from a zip file, or from its unpacked folder, and check each.

    Only plain files are made, so no link can lead out of `folder`.
    """
    if not archive.exists():
        raise TermsiftError(f"There is no archive {archive}. `termsift archive` makes one.")
    with ExitStack() as stack:
        try:
            if archive.is_dir():
                held, opened = [], _opener(archive)
            else:
                zipped = stack.enter_context(zipfile.ZipFile(archive))
                held, opened = [n for n in zipped.namelist() if not n.endswith("/")], zipped.open
            with opened(CONTENTS) as file:
                listed = _listed(json.loads(file.read(LARGEST_LIST)), archive)
        except TermsiftError:
            raise
        except (
            zipfile.BadZipFile,
            zlib.error,
            LookupError,
            OSError,
            RuntimeError,
            TypeError,
            ValueError,
            AttributeError,
        ):
            raise TermsiftError(
                f"{archive} is no archive of termsift's, or its {CONTENTS} is damaged. Get it "
                "again, or make one with `termsift archive`."
            ) from None
        for name in (*held, *listed):
            if not is_safe(name):
                raise _altered(archive, name, "would lie outside the archive's folder")
        for name in sorted(set(held) - {CONTENTS, *listed}):
            raise _altered(archive, name, "has been added")
        if (size := sum(size for size, _ in listed.values())) > shutil.disk_usage(folder).free:
            raise TermsiftError(
                f"{archive} unpacks to {size:,} bytes, for which {folder.parent} has no room. Set "
                "TMPDIR to a larger disk."
            )
        for name, (size, digest) in listed.items():
            try:
                with opened(name) as file:
                    is_same = _copied(file, folder / name, size) == digest
            except KeyError, FileNotFoundError:
                raise _altered(archive, name, "is missing") from None
            except zipfile.BadZipFile, zlib.error, EOFError, RuntimeError:
                is_same = False
            if not is_same:
                raise _altered(archive, name, "has been changed")
    return list(listed)


def _opener(folder: Path) -> Callable[[str], IO[bytes]]:
    return lambda name: (folder / name).open("rb")


def _listed(contents: dict, archive: Path) -> dict[str, tuple[int, str]]:
    if contents[FORMAT_KEY] > FORMAT:
        raise TermsiftError(f"{archive} was made by a newer termsift. Upgrade termsift.")
    return {
        name: (abs(int(entry["bytes"])), entry["sha256"])
        for name, entry in contents["files"].items()
    }


def _copied(file: IO[bytes], path: Path, size: int) -> str:
    """Return the digest of what was copied, which is at most one byte more than was announced."""
    path.parent.mkdir(parents=True, exist_ok=True)
    digest, left = hashlib.sha256(), size + 1
    with path.open("xb") as copy:
        while piece := file.read(min(left, PIECE)):
            digest.update(piece)
            left -= copy.write(piece)
    return digest.hexdigest()


def _altered(archive: Path, name: str, fault: str) -> TermsiftError:
    return TermsiftError(
        f"{archive} is not as it was packed: {name!r} {fault}. Nothing was run. Ask for a new one."
    )
