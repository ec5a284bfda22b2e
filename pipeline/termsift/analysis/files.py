"""Write a file whole, or leave what was there."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from termsift.store.location import Location
from termsift_tasks.errors import TermsiftError


def output_path(location: Location, suffixes: Sequence[str]) -> Path:
    """Checked before the work starts. The suffix keeps a slip from replacing a study file."""
    path = Path(location).expanduser()
    if path.suffix.lower() not in suffixes:
        raise TermsiftError(f"The name {str(path)!r} should end in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise TermsiftError(f"{path} is a folder. Name a file.")
    if not path.parent.is_dir():
        raise TermsiftError(f"There is no folder {path.parent}. Make it, or choose another.")
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` if all goes well."""
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
