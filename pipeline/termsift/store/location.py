"""Where a store lives."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from termsift.store.files import Files, LocalFiles, MemoryFiles
from termsift.store.remote import RemoteFiles
from termsift_tasks.errors import TermsiftError

Location = str | os.PathLike[str]


def files_at(location: Location | None) -> Files:
    """From a path or a URL. None is memory."""
    if location is None:
        return MemoryFiles()
    text = os.fspath(location)
    if text.startswith("file://"):
        text = _path_in(text)
    elif re.match(r"[\w+:-]{2,}://", text):
        return RemoteFiles(text)
    # An absolute path means the same to a worker in another folder.
    root = Path(text).expanduser().resolve()
    for path in (root, *root.parents):
        if path.is_file():
            raise TermsiftError(f"{path} is a file, and a store is a folder. Name another.")
    return LocalFiles(root)


def _path_in(url: str) -> str:
    from urllib.request import url2pathname

    host = urlsplit(url).netloc
    return url2pathname(url.removeprefix("file://localhost" if host == "localhost" else "file://"))
