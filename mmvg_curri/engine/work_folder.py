"""A run's folder: its files' names, and keeping other runs out of it."""

from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from mmvg_curri.utils.errors import UserError

BEST, LAST = "best.pth", "last.pth"
# Where MMEngine looks for the path of the checkpoint to resume from.
POINTER = "last_checkpoint"


def refuse_used_folder(work_dir: str | Path) -> None:
    """Keep a new run from overwriting an old one."""
    if any(Path(work_dir, name).exists() for name in (BEST, LAST)):
        raise UserError(
            f"{work_dir} already holds a run: add --resume to go on with it, choose another "
            "--work-dir, or delete it"
        )


def lock_folder(work_dir: str | Path) -> BaseFileLock:
    """Take a folder until the lock is released or the process ends, however it does."""
    Path(work_dir).mkdir(parents=True, exist_ok=True)
    lock = FileLock(Path(work_dir, ".lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UserError(
            f"{work_dir} is in use by another run: wait for it, or choose another --work-dir"
        ) from None
    return lock
