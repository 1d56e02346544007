"""Keys for cached results, and those of autotuning in the library's disk cache."""

import functools
import os
from typing import Any

from .. import _native


def digest(*parts: object) -> str:
    import hashlib

    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="backslashreplace")).hexdigest()


@functools.cache
def triton_key() -> str:
    """Differs between any two builds of the compiler."""
    import hashlib

    with open(_native.__file__, "rb") as file:
        return f"naiad-{_native.version}-{hashlib.sha256(file.read()).hexdigest()}"


def write_atomically(path: str, data: bytes) -> None:
    import tempfile

    with tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as folder:
        with open(os.path.join(folder, "part"), "wb") as file:
            file.write(data)
        os.replace(file.name, path)


class FileCacheManager:
    """A folder of the caller's own files, named by `key`, inside the cache. Libraries subclass it."""

    def __init__(self, key: str) -> None:
        root = _native.cache_directory()
        self.key = key
        self.cache_dir = os.path.join(root, "files", key) if root else ""
        self.lock_path = self._make_path("lock")
        if root:
            os.makedirs(root, mode=0o700, exist_ok=True)
            os.makedirs(self.cache_dir, exist_ok=True)

    def _make_path(self, filename: str) -> str:
        return os.path.join(self.cache_dir, filename)

    def has_file(self, filename: str) -> bool:
        return bool(self.cache_dir) and os.path.exists(self._make_path(filename))

    def get_file(self, filename: str) -> str | None:
        return self._make_path(filename) if self.has_file(filename) else None

    def put(self, data: bytes | str, filename: str, binary: bool = True) -> str:
        """Write a file atomically, and return its path."""
        if not self.cache_dir:
            raise RuntimeError("the cache is turned off")
        write_atomically(self._make_path(filename), data if isinstance(data, bytes) else data.encode())
        return self._make_path(filename)


def _load_result(key: str) -> Any:
    """None if there is no result."""
    import json

    return json.loads(_native.cache_recall(key) or "null")


def _store_result(key: str, result: Any) -> None:
    import json

    _native.cache_keep(key, json.dumps(result))
