"""The shop without a home: each command has a new checkout, and the files are in a bucket."""

import json
import shutil
import time
from datetime import UTC, datetime
from graphlib import TopologicalSorter
from random import Random

from containers import checkout
from nights.shop import Shop
from support import Running

AT_ONCE = 3


class ShopInContainers(Shop):
    def __init__(self, root, world, engine, bucket, seed):
        self.bucket, self.seed, self.random, self.prefix = bucket, seed, Random(seed), f"{seed}/"
        super().__init__(root, world, engine)

    def folder_of(self, feed):
        return self.bucket.url(self.prefix + feed.name)

    def put(self, name, text):
        self.bucket.put(self.prefix + name, text)

    def archive(self, feed, day):
        self.bucket.delete(f"{self.prefix}{feed.name}/{day}_")

    def command(self, *command):
        if command[1] == "init":
            return super().command(*command)
        self.output = ""
        if command == ("dbt", "build") and (self.counts["nights"] + self.seed) % 2:
            return self._one_model_at_a_time()
        return self._wait(*self._start(*command))

    def _start(self, *command):
        folder = checkout(self.root)
        return Running(command, folder, self.bucket.environment | {"TEST_CLOCK": datetime.now(UTC).isoformat()}), folder

    def _wait(self, running, folder):
        done = running.wait()
        self.output += done.output
        shutil.rmtree(folder)
        return done.returncode

    def _one_model_at_a_time(self):
        """As a scheduler does: it takes the order from the manifest, and tries a killed process again."""
        running, folder = self._start("dbt", "parse", "--write-json")
        assert running.wait().returncode == 0
        manifest = json.loads((folder / "target/manifest.json").read_text())
        nodes = {i: node for i, node in manifest["nodes"].items() if node["resource_type"] in ("model", "seed")}
        parents = {i: nodes.keys() & manifest["parent_map"][i] for i in nodes}
        order, ready, active, failed = TopologicalSorter(parents), [], {}, set()
        order.prepare()
        self.counts["scheduled nights"] += 1
        while order.is_active():
            ready += order.get_ready()
            while ready and len(active) < AT_ONCE:
                node = nodes[i := ready.pop(self.random.randrange(len(ready)))]
                if parents[i] & failed or node["config"]["materialized"] == "ephemeral":
                    failed |= {i} if parents[i] & failed else set()
                    order.done(i)
                    continue
                started = self._start("dbt", "seed" if node["resource_type"] == "seed" else "run", "-s", node["name"])
                active[i] = (*started, self.random.choice([" START sql", " OK ", "Found ", *[None] * 9]))
            for i, (running, folder, last_words) in list(active.items()):
                if last_words and last_words in running.printed_so_far():
                    time.sleep(self.random.random() * 0.3)
                    running.process.kill()
                elif running.process.is_alive():
                    continue
                del active[i]
                if (status := self._wait(running, folder)) < 0:
                    self.counts["kills"] += 1
                    ready.append(i)
                    continue
                assert status in (0, 1), "the command did not run"
                failed |= {i} if status else set()
                order.done(i)
            time.sleep(0.01)
        return int(bool(failed))
