"""Independent cases in one project, so that they share its builds.

A case is a generator that takes the project. Each `yield` is a `dbt build`: it names the case's models that must
fail, if any, and gets back the message of each model.
"""

import json

from support import Project


class Case:
    def __init__(self, steps, project):
        self.steps, self.project = steps(project), project
        self.models, self.must_fail = set(), set()
        self.is_over, self.error = False, None

    def go_on(self, results):
        """Checks the last build, and runs up to the next."""
        before = self._all_models()
        try:
            failed = {
                name: results[name]["message"]
                for name in self.models & results.keys()
                if results[name]["status"] == "error"
            }
            assert failed.keys() == self.must_fail, f"{self.must_fail or 'Nothing'} should fail. These did: {failed}"
            messages = {name: result["message"] for name, result in results.items()}
            self.must_fail = self.steps.send(messages or None) or set()
        except StopIteration:
            self.is_over = True
        except Exception as error:
            self.is_over, self.error = True, error
        self.models |= self._all_models() - before

    def _all_models(self):
        return {file.stem for file in self.project.root.glob("models/**/*.sql")}


def play_together(all_steps, folder, env=None):
    """For each case, its error or None."""
    project, results = Project.create(folder), {}
    cases = {steps: Case(steps, project) for steps in all_steps}
    while True:
        for case in cases.values():
            if not case.is_over:
                case.go_on(results)
        if all(case.is_over for case in cases.values()):
            return {steps: case.error for steps, case in cases.items()}
        done = project.dbt("build", "--write-json", env=env)
        assert done.returncode in (0, 1), done.output
        listed = json.loads(project.read("target/run_results.json"))["results"]
        results = {result["unique_id"].split(".")[2]: result for result in listed}
