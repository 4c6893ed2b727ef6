"""Gives a new release file the same access rights as the file that it replaces."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from layergate.errors import UserError

_ACL = "system.posix_acl_access"


def copy_access(source: Path, target: Path) -> None:
    """Copies the mode, the group and the access control list, and the owner too if this user may change it."""
    old, acl = source.stat(), _acl(source)
    if old.st_gid != target.stat().st_gid:
        try:
            os.chown(target, -1, old.st_gid)
        except PermissionError:
            if acl or (old.st_mode >> 3) & 0o7 != old.st_mode & 0o7:
                problem = f"{source} gives access to the group {old.st_gid}, which a new file of this user cannot have."
                raise UserError(f"{problem} Add the user to that group.") from None
    if acl:
        os.setxattr(target, _ACL, acl)
    elif _acl(target):  # from the folder's default
        os.removexattr(target, _ACL)
    shutil.copymode(source, target)
    if old.st_uid != target.stat().st_uid:
        with suppress(PermissionError):
            os.chown(target, old.st_uid, -1)


def restrict_to_readers_of(file: Path, folder: Path) -> None:
    """Closes a folder to everyone who might not be allowed to read the file."""
    own, its = folder.stat(), file.stat()
    group_reads, others_read = its.st_mode & stat.S_IRGRP, its.st_mode & stat.S_IROTH
    has_acl = bool(_acl(file) or _acl(folder))
    if group_reads and others_read and not _acl(file):
        return
    keeps_group = group_reads and own.st_gid == its.st_gid and not has_acl
    if own.st_mode & (closed := stat.S_IRWXO | (0 if keeps_group else stat.S_IRWXG)):
        folder.chmod(stat.S_IMODE(own.st_mode) & ~closed)


def _acl(path: Path) -> bytes | None:
    with suppress(OSError, AttributeError):  # it has none, or this is not Linux
        return os.getxattr(path, _ACL)
    return None
