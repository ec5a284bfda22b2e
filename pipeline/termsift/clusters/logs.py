"""The folder that holds a submission's script and logs."""

import secrets
import time
from pathlib import Path

from termsift.store.files import Files, LocalFiles

LINES_SHOWN = 8
TASK_COMPLETE = "This task is complete."


def job_folder(files: Files, parent: str | None) -> Path:
    """Beside the store, unless the site names a folder for logs. It is not made yet."""
    if parent:
        folder = Path(parent).expanduser().resolve()
    elif isinstance(files, LocalFiles):
        folder = files.root.with_name(f"{files.root.name.removesuffix('.zarr')}.jobs")
    else:
        folder = Path.cwd() / "termsift.jobs"
    return folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def make_private(folder: Path) -> None:
    """Jobs run what lies there, so nobody else may change it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.mkdir(mode=0o700)


def last_words(folder: Path) -> str:
    """Where the logs are, and the end of the one that most likely says what went wrong."""
    logs = [path for path in folder.glob("*") if path.suffix not in (".sh", ".pickle", ".pem")]
    texts = [path.read_text("utf-8", "replace") for path in sorted(logs) if path.is_file()]
    texts = [text for text in texts if text.strip() and TASK_COMPLETE not in text]
    if not texts:
        return f"The logs, in {folder}, give no reason."
    lines = texts[-1].strip().splitlines()[-LINES_SHOWN:]
    return "\n  ".join([f"The logs are in {folder}. One ends:", *lines])
