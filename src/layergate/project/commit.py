"""The commit that a project's files are from."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

_VARIABLES = ("GIT_COMMIT", "GITHUB_SHA", "CI_COMMIT_SHA")
"""An image seldom has `.git`."""


def commit_of(root: Path) -> str:
    """It ends in `-dirty` if a tracked file has changed, and is empty if nothing tells."""
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, cwd=root, capture_output=True, text=True, check=True, timeout=10).stdout.strip()
    return next((os.environ[name][:12] for name in _VARIABLES if os.environ.get(name)), "")
