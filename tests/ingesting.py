"""Runs `layergate ingest` and kills it, again and again."""

import time


def killed_and_rerun(project, rng, folder, change, *, rounds, env=None):
    """Each round changes the source, then kills an ingest soon after it starts to write. Returns how many died."""
    died = 0
    for _ in range(rounds):
        change()
        stale = set(folder.glob(".draft-*"))
        running = project.start("layergate", "ingest", env=env)
        while running.process.is_alive() and not set(folder.glob(".draft-*")) - stale:
            time.sleep(0.001)
        time.sleep(rng.choice([0, 0.002, 0.01, 0.05, 0.2]) * rng.random())
        running.process.kill()
        died += running.wait().returncode == -9
    assert project.layergate("ingest", env=env).returncode == 0
    assert not list(folder.glob(".draft-*"))
    return died
