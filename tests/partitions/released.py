"""Earlier releases, taken from git."""

import compileall
import io
import subprocess
import tarfile

import pytest

from support import REPOSITORY, Project


def released(commit, code):
    """Unpacks a release in the folder `code`, and returns a function that runs a command of it."""
    archive = subprocess.run(["git", "archive", commit], cwd=REPOSITORY, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"git does not have the commit {commit}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        for member in files:
            if member.isfile():
                Project(code).write(member.name, files.extractfile(member).read())
    compileall.compile_dir(code / "src", quiet=2)

    def run(project, *command):
        done = project.start(*command, env={"TEST_SOURCE": str(code / "src")}).wait()
        assert done.returncode == 0, done.output

    return run
