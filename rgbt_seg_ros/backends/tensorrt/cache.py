"""Engines kept between starts. The cache only saves time, so no fault in it stops anything."""

import fcntl
import gzip
import hashlib
import logging
import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import onnx

from ...core.errors import UserError
from ...core.files import atomic_path
from ...models.engine_file import Engine, read_engine, write_engine

log = logging.getLogger(__name__)


class CacheEntry:
    def __init__(self, graph: onnx.ModelProto, precision: str, tensorrt: str, gpu: str) -> None:
        key = hashlib.sha256(graph.SerializeToString())
        key.update(repr((precision, tensorrt, gpu)).encode())
        root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
        self.path = Path(root, "rgbt_seg_ros", "engines", f"{key.hexdigest()[:32]}.engine")

    def read(self) -> Engine | None:
        try:
            return read_engine(self.path) if self.path.exists() else None
        except (UserError, OSError):
            log.warning("The cached engine %s is unreadable, and will be rebuilt.", self.path)
            return None

    def write(self, engine: Engine) -> None:
        try:
            write_engine(self.path, engine)
        except OSError as error:
            log.warning(
                "Cannot cache the engine in %s (%s), so the next start will build it again. "
                "Point XDG_CACHE_HOME at a writable folder, or use `rgbt-seg build-engine`.",
                self.path.parent,
                error.strerror,
            )
        else:
            log.info("Cached the engine as %s", self.path)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Of nodes that start together, one builds and the rest wait. A crash frees the lock."""
        with ExitStack() as held:
            with suppress(OSError):
                self.path.parent.mkdir(parents=True, exist_ok=True)
                file = held.enter_context(self.path.with_suffix(".lock").open("a"))
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    log.info("Waiting for another process that is preparing the same engine.")
                    fcntl.flock(file, fcntl.LOCK_EX)
            yield


def read_kernels(engine: Path) -> bytes | None:
    """TensorRT-RTX's runtime cache for the engine in that file. gzip's checksum reveals damage."""
    try:
        return gzip.decompress(_kernel_file(engine).read_bytes())
    except (OSError, EOFError, zlib.error):
        return None


def write_kernels(engine: Path, kernels: bytes) -> None:
    try:
        with atomic_path(_kernel_file(engine)) as draft:
            draft.write_bytes(gzip.compress(kernels, 1))
    except OSError as error:
        log.warning(
            "Cannot write %s (%s), so each start will compile the engine's kernels.",
            _kernel_file(engine),
            error.strerror,
        )


def _kernel_file(engine: Path) -> Path:
    return engine.with_name(f"{engine.name}.kernels")
