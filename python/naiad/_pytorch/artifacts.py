"""Naiad's cache entries in what `torch.compiler.save_cache_artifacts` gives, as a kind of artifact of their own."""

import contextlib
import functools
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from .. import _native

MODULE = "torch.compiler._cache"
OTHERWISE = "What torch.compiler saves of its caches will lack the kernels' machine code"
KIND = "naiad"


def adapt(module: ModuleType) -> None:
    manager = module.CacheArtifactManager
    serialize, start_afresh, record = manager.serialize, manager.with_fresh_cache, manager.record_artifact

    class Entry(module.CacheArtifact):  # type: ignore[misc, name-defined]
        @staticmethod
        def type() -> str:
            return KIND

        def populate_cache(self) -> None:
            _native.give_cache_entry(self.key, self.content)

    def record_entries() -> None:
        for name, contents in _native.take_cache_entries().items():
            record(KIND, name, contents)

    @functools.wraps(serialize)
    def serialize_with_entries() -> Any:
        record_entries()
        return serialize()

    @contextlib.contextmanager
    def with_fresh_entries() -> Iterator[None]:
        """Those used before belong to the outer collection."""
        record_entries()
        with start_afresh():
            yield

    module.CacheArtifactFactory.register(Entry)
    manager.serialize, manager.with_fresh_cache = staticmethod(serialize_with_entries), staticmethod(with_fresh_entries)
    _native.note_cache_entries()
