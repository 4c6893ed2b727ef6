"""Writes the site's pages and copies its styles and scripts."""

import shutil
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from layergate import text
from layergate.errors import UserError
from layergate.health.incidents import summary
from layergate.project.durations import in_words
from layergate.site import charts, markup
from layergate.site.graph import graph_script
from layergate.site.incidents import IncidentView, happened, named_rules, worst_first
from layergate.site.model import ModelView
from layergate.site.offers import FIELDS
from layergate.site.overview import STATES, Site
from layergate.site.products import ProductView
from layergate.site.runs import earlier_days, run_views
from layergate.site.search import search_script
from layergate.site.tasks import Tasks
from layergate.site.terms import Glossary

HERE = Path(__file__).parent


def write_site(site: Site, folder: Path) -> Path:
    """Written aside first, so that a failure leaves the earlier site whole."""
    jinja = Environment(
        loader=FileSystemLoader(HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    jinja.globals.update(site=site, project=site.project, charts=charts, count=text.count, shown=text.shown)
    incidents = {incident.id: IncidentView(site, incident) for incident in site.record.incidents}
    jinja.globals.update(
        incident_views=incidents,
        glossary=Glossary(),
        happened=happened,
        worst_first=worst_first,
        STATES=STATES,
        FIELDS=FIELDS,
    )
    jinja.filters.update(markdown=markup.markdown, highlighted=markup.highlighted, words=in_words)
    jinja.filters.update(local=site.project.config.local, number=text.figure, masked=text.without_secrets)
    jinja.filters.update(minutes=markup.to_the_minute, state=site.state, level=site.project.level)
    draft = folder.with_name(f"{folder.name}.part")

    def render(template: str, page: str, **values: Any) -> None:
        (draft / page).parent.mkdir(exist_ok=True)
        html = jinja.get_template(template).render(root="../" * page.count("/"), **values)
        (draft / page).write_text(html, encoding="utf-8")

    try:
        shutil.rmtree(draft, ignore_errors=True)
        left_out = shutil.ignore_patterns(*[] if site.is_editable else ["editor"])
        shutil.copytree(HERE / "static", draft / "static", ignore=left_out)
        (draft / "static" / "graph.js").write_text(graph_script(site), encoding="utf-8")
        models, runs, tasks = {node.id: ModelView(site, node) for node in site.nodes}, run_views(site), Tasks(site)
        products = [ProductView(site, product) for product in site.products]
        (draft / "static" / "search-index.js").write_text(search_script(site, models.values()), encoding="utf-8")
        for model in models.values():
            buffers = [models[buffer.id] for buffer in site.buffers(model.node)]
            render("model.html", site.page(model.node), node=model.node, view=model, buffers=buffers)
        for product in products:
            render("product.html", site.page(product.product), product=product.product, view=product)
        for run in runs:
            render("run.html", f"runs/{run.run.id}.html", view=run)
        for view in incidents.values():
            incident, task = view.incident, tasks.of(view.incident)
            render("incident.html", f"incidents/{incident.id}.html", incident=incident, view=view, task=task)
        render("runs.html", "runs.html", views=runs, days=earlier_days(site))
        totals = summary(site.record.incidents)
        render("incidents.html", "incidents.html", totals=totals, named_rules=named_rules(incidents.values()))
        render("models.html", "models.html")
        render("lineage.html", "lineage.html")
        render("index.html", "index.html", tasks=tasks, products=products)
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    except OSError as error:
        raise UserError(f"Cannot write the site to {folder}: {error.strerror}.") from None
    return folder / "index.html"
