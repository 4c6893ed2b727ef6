"""What the benchmarks of whole builds share."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from time import perf_counter

REPOSITORY = Path(__file__).parents[1]
FOLDER = REPOSITORY / ".bench"
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
ENVIRONMENT["DO_NOT_TRACK"] = "1"


def run(folder, program, *arguments, expect=(0,)):
    """Seconds that the command took."""
    started = perf_counter()
    command = [Path(sys.executable).parent / program, *arguments]
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    if done.returncode not in expect:
        raise SystemExit(done.stdout + done.stderr)
    return perf_counter() - started


def fresh(name):
    shutil.rmtree(FOLDER / name, ignore_errors=True)
    (FOLDER / name).mkdir(parents=True)
    return FOLDER / name


def example(name, until=None):
    """A copy of the example, with its data cut up to another day if one is given."""
    folder = fresh(name)
    run(folder, "layergate", "init", "--example")
    if until:
        for days in ("flights", "weather", "flight_status"):
            shutil.rmtree(folder / "data" / days)
        run(folder, "python", REPOSITORY / "scripts" / "cut_example_data.py", "data", "--until", until)
    return folder


def status(folder):
    command = [Path(sys.executable).parent / "layergate", "status", "--json"]
    found = json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=False).stdout)
    return {model["name"]: model for model in found["models"]}
