"""A store's files behind an fsspec URL, such as s3://bucket/study.zarr."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from termsift.store.files import Files
from termsift_tasks.errors import TermsiftError

REQUESTS_AT_ONCE = 10


@dataclass(frozen=True)
class RemoteFiles(Files):
    """Only the URL travels to a worker, which uses its own credentials."""

    url: str

    def get(self, key: str) -> bytes | None:
        with self._reach(key) as (system, path), suppress(FileNotFoundError):
            return bytes(system.cat_file(path))
        return None

    def get_all(self, keys: Iterable[str]) -> dict[str, bytes | None]:
        keys = list(keys)
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            return dict(zip(keys, pool.map(self.get, keys), strict=True))

    def put(self, contents: Mapping[str, bytes]) -> None:
        *first, last = contents
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            list(pool.map(lambda key: self._put(key, contents[key]), first))
        self._put(last, contents[last])

    def delete(self, key: str) -> None:
        with self._reach(key) as (system, path), suppress(FileNotFoundError):
            system.rm_file(path)

    def names(self, folder: str) -> list[str]:
        with self._reach(folder) as (system, path), suppress(FileNotFoundError):
            return [name.rstrip("/").rpartition("/")[2] for name in system.ls(path, detail=False)]
        return []

    def _put(self, key: str, content: bytes) -> None:
        with self._reach(key) as (system, path):
            if not system.async_impl:  # the others are object stores, which have no folders
                system.makedirs(path.rpartition("/")[0], exist_ok=True)
            system.pipe_file(path, content)

    @contextmanager
    def _reach(self, key: str) -> Iterator[tuple[Any, str]]:
        from fsspec import url_to_fs

        try:
            system, root = url_to_fs(self.url, use_listings_cache=False)
            yield system, f"{root}/{key}".rstrip("/")
        except ImportError as error:
            mend = "pip install 'termsift[s3]'" if self.url.startswith("s3") else error
            raise TermsiftError(f"{self.url} needs another package: {mend}") from None
        except Exception as error:  # each service's library has its own kinds
            raise TermsiftError(
                f"{self.url} cannot be used: {error}. Check the URL and the credentials."
            ) from None
