"""Replaces a file so that, whatever goes wrong, it holds its old content or all of the new."""

import errno
import fcntl
import itertools
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]


def check_replaceable(path: PathLike) -> os.stat_result | None:
    """The status of the file that is there, if one is."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        code = errno.EISDIR if stat.S_ISDIR(status.st_mode) else errno.EINVAL
        raise OSError(code, "Only a regular file can be replaced", os.fspath(path))
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    return status


def write_atomically(path: PathLike, write_to: Callable[[Path], object]) -> None:
    """The file keeps its owner and permissions, and a symbolic link keeps leading to it."""
    old, target = check_replaceable(path), Path(path).resolve()
    try:
        with _drafts_folder(target.parent) as folder:
            (draft := folder / "draft").unlink(missing_ok=True)
            draft.touch()
            status = old or draft.stat()
            write_to(draft)
            with draft.open("rb") as written:
                if _owners(os.fstat(written.fileno())) != _owners(status):
                    os.fchown(written.fileno(), *_owners(status))
                os.fchmod(written.fileno(), stat.S_IMODE(status.st_mode))
                os.fsync(written.fileno())
            draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from error


def _owners(status: os.stat_result) -> tuple[int, int]:
    return status.st_uid, status.st_gid


@contextmanager
def _drafts_folder(parent: Path) -> Iterator[Path]:
    """A private folder, which goes afterwards with all that is in it.

    Its name is predictable and a lock shows that it is in use, so the next save takes over and
    removes one that a killed process has left.
    """
    for slot in itertools.count():
        folder = parent / f".fastmlp-{os.geteuid()}-{slot}.tmp"
        try:
            folder.mkdir(0o700)
        except FileExistsError:
            if not _is_ours(folder):
                continue
        try:
            lock = _lock(folder / "lock")
        except BlockingIOError, FileNotFoundError:  # another save has it, or has just removed it
            continue
        if lock is None:  # the file system has no locks, so no folder can be seen to be abandoned
            shutil.rmtree(folder, ignore_errors=True)
            with tempfile.TemporaryDirectory(".tmp", ".fastmlp-", parent) as own:
                yield Path(own)
            return
        try:
            yield folder
        finally:
            _remove_locked(folder)
            os.close(lock)
        return


def _is_ours(folder: Path) -> bool:
    try:
        status = folder.lstat()
    except FileNotFoundError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()


def _lock(path: Path) -> int | None:
    """A descriptor that holds the lock, or None if the file system has no locks."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(descriptor), path.stat()):
            raise FileNotFoundError(path)
    except OSError as error:
        os.close(descriptor)
        if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            return None
        raise
    return descriptor


def _remove_locked(folder: Path) -> None:
    """The lock goes last, since another save may move in as soon as it is gone."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name == "lock"):
        entry.unlink()
    with suppress(OSError):
        folder.rmdir()
