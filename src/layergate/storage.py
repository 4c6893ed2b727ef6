"""Folders on a disk or in object storage. Both are reached through fsspec, with the cloud's usual credentials."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from upath import UPath

from layergate.errors import UserError, needs_extra
from layergate.text import digest, without_secrets

_EXTRAS = {"s3": "s3", "gs": "gcs", "az": "azure", "memory": ""}
_FIRST_USE = threading.Lock()


def located(root: Path, folder: str) -> UPath:
    scheme, is_url, rest = folder.partition("://")
    if not is_url:
        return UPath(root / Path(folder).expanduser())
    if scheme not in _EXTRAS:
        raise UserError(f"A folder is a path, or a URL that starts with s3://, gs:// or az://, and not {scheme}://.")
    if "@" in rest.partition("/")[0] or "?" in rest:
        raise UserError(
            f"A folder's {scheme}:// URL holds only its bucket and path. Set credentials as the cloud's SDK takes them."
        )
    with needs_extra(_EXTRAS[scheme], f"A folder in {scheme}://"):
        path = UPath(folder.rstrip("/") if "/" in rest.rstrip("/") else f"{folder.rstrip('/')}/")
        path.fs.invalidate_cache()  # another process may have written since this one last looked
    return path


def is_remote(path: UPath) -> bool:
    return bool(path.protocol)


@contextmanager
def reaching(path: UPath) -> Iterator[None]:
    """A cloud's SDK raises errors of its own, whose text can quote a request."""
    try:
        yield
    except Exception as error:
        if isinstance(error, UserError) or not is_remote(path):
            raise
        causes: dict[type, str] = {FileNotFoundError: "it is not there", PermissionError: "access is denied"}
        cause = causes.get(type(error), type(error).__name__)
        fix = "Check its URL, the network and the cloud's credentials."
        raise UserError(f"Cannot reach {without_secrets(str(path))}: {cause}. {fix}") from None


def objects_in(folder: UPath) -> dict[str, str]:
    """The version of each object, by its path below the folder. A bucket must exist, but a folder in it need not."""
    with reaching(folder):
        folder.fs.invalidate_cache()
        found, top = folder.fs.find(folder.path, detail=True), folder.path.rstrip("/") + "/"
        if not found and folder.drive:
            folder.fs.ls(folder.drive)
    return {
        name.removeprefix(top): _version(about)
        for name, about in found.items()
        if about["type"] == "file" and name.startswith(top) and not name.endswith("/")
    }


def _version(about: dict[str, object]) -> str:
    """Each cloud has its own names for the time of an object's last change and for its tag."""
    changed = next((about[key] for key in ("LastModified", "updated", "last_modified", "created") if key in about), "")
    tag = next((about[key] for key in ("ETag", "etag", "generation") if key in about), "")
    return f"{about['size']}:{changed}:{digest(tag)}"


@cache
def _downloads(process: int) -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="layergate-")


def forget_copies() -> None:
    """Deletes this process's copies of objects."""
    _downloads.cache_clear()


def local_copy(path: UPath, version: str = "") -> Path:
    """Where this process keeps a copy of an object. A file on a disk is its own."""
    if not is_remote(path):
        return Path(str(path))
    with _FIRST_USE:  # or two threads would each make a folder, and the one that is not cached would be deleted
        folder = _downloads(os.getpid())
    return Path(folder.name, f"{digest(str(path), version)}{path.suffix}")


def fetched(path: UPath, version: str = "") -> Path:
    """Downloads an object, unless this process has already done so."""
    copy = local_copy(path, version)
    if is_remote(path) and not copy.exists():
        with reaching(path), TemporaryDirectory(dir=copy.parent) as folder:
            path.fs.get_file(path.path, str(draft := Path(folder, "draft")))
            shutil.move(draft, copy)
    return copy


def put(file: Path, path: UPath) -> None:
    """Uploads a file, which readers then see whole or not at all."""
    with reaching(path):
        path.fs.put_file(str(file), path.path)


@contextmanager
def replacing(path: UPath) -> Iterator[Path]:
    """Yields where to write a file that then takes this one's place in one step."""
    final = local_copy(path)
    final.parent.mkdir(parents=True, exist_ok=True)
    (draft := final.with_name(f".next-{digest(final.name)}")).unlink(missing_ok=True)
    try:
        yield draft
        if final.exists():
            shutil.copymode(final, draft)
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)
    if is_remote(path):
        put(final, path)
