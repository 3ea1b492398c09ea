"""Writing files so that none is lost or left half written."""

import json
import operator
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import reduce
from pathlib import Path

from prrn_jax.errors import UserError
from prrn_jax.media.files import name_some


def refuse_existing(paths: Iterable[Path], remedy: str = "Add --overwrite, or give another -o.") -> None:
    """Stop before any work is done if one of the outputs is there already."""
    if existing := [path for path in paths if os.path.lexists(path)]:
        raise UserError(f"Already there: {name_some(existing)}. {remedy}")


def holds_json_with(path: Path, *keys: str) -> bool:
    """Whether a file is a JSON object with these keys, by which we know one of our own."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(content, dict) and all(key in content for key in keys)


def _create_for_readers_of(path: Path, sources: Sequence[Path]) -> None:
    statuses = [source.stat() for source in sources]
    path.touch(reduce(operator.and_, (status.st_mode for status in statuses), 0o666) | 0o600, exist_ok=False)
    own = path.stat()
    if own.st_mode & 0o060 and any(not other.st_mode & 0o004 and other.st_gid != own.st_gid for other in statuses):
        with suppress(PermissionError):  # a camera's card has no permissions
            path.chmod(own.st_mode & 0o606)


@contextmanager
def atomic(path: Path, *, overwrite: bool = False, like: Sequence[Path] = ()) -> Iterator[Path]:
    """A temporary path that becomes `path` once it is whole. Without `overwrite`, a file there by then stays.

    No one may read it who may not read all the files `like`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{secrets.token_hex(6)}{path.suffix}")
    try:
        _create_for_readers_of(partial, like)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        if not overwrite:
            try:
                path.touch(exist_ok=False)  # of two writers, one gets the name; a camera's card has no hard links
            except FileExistsError:
                raise UserError(
                    f"Something else has written {path} meanwhile, and it stays. Give another -o."
                ) from None
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: bytes | str, *, overwrite: bool = False, like: Sequence[Path] = ()) -> None:
    """Write bytes, or text as UTF-8, atomically."""
    with atomic(path, overwrite=overwrite, like=like) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def locked(folder: Path, flag: str = "-o") -> Iterator[None]:
    """Hold the folder that `flag` names for this process. The system lets go of it if the process dies."""
    import filelock  # deraining starts sooner without it

    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(folder / ".prrn-lock", timeout=0))
        except filelock.Timeout:
            raise UserError(f"Another process is writing in {folder}. Stop it, or use another {flag}.") from None
        yield
