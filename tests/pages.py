"""The pages of a site, read without a browser."""

import re
import shutil
from urllib.parse import urlsplit

from bs4 import BeautifulSoup


class Site:
    def __init__(self, project, name, env):
        assert project.layergate("docs", env=env).returncode == 0
        self.project = project
        self.folder = shutil.copytree(project.root / "target" / "site", project.root.parent / name)

    def page(self, name):
        return BeautifulSoup((self.folder / f"{name}.html").read_text(encoding="utf-8"), "html.parser")

    def texts(self, name, selector):
        return [text(element) for element in self.page(name).select(selector)]

    def facts(self, name, within="main"):
        return {text(term): text(term.find_next_sibling("dd")) for term in self.page(name).select(f"{within} dt")}

    def rule(self, name, sentence):
        [found] = [one for one in self.page(name).select(".rule") if sentence in text(one)]
        return found

    def links(self, name):
        page = self.folder / f"{name}.html"
        addresses = (urlsplit(link["href"]).path for link in self.page(name).select("main a"))
        return {str((page.parent / path).resolve().relative_to(self.folder))[:-5] for path in addresses if path}

    def run(self, element):
        """The rows of the query in an element."""
        return sorted(self.project.rows(element.select_one(".copyable > :first-child").text))


def text(element):
    if element.name == "tr":
        return " ".join(map(text, element.select("td"))).strip()
    return " ".join(re.sub("[✓✕!–] |Copy", "", element.text).split())


def at(day, time):
    return {"TEST_CLOCK": f"2024-03-{day:02}T{time}Z", "LOGNAME": "ada"}
