"""What a dbt project will do differently under layergate, each with its cure."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from layergate.gate.account import can_block
from layergate.lineage.hooks import may_write_rows, statements_of
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.rules.evaluation.keys import is_implicit
from layergate.rules.rule import Suite
from layergate.text import count

EXEMPT = "`meta: {gate: false}`"
NAMES_SHOWN = 3
_TRANSACTION_CONTROL = ("begin", "start transaction", "commit", "end")


@dataclass(frozen=True)
class Difference:
    nodes: Sequence[Node]
    noun: str
    """What each of the nodes is called."""
    change: str
    cure: str


def differences(project: Project, suites: Mapping[str, Suite], *, in_transactions: bool = True) -> list[Difference]:
    gated = [project.nodes[node_id] for node_id in suites]
    built = [node for node in gated if node.kind != "source" and not node.loads]
    found = [
        *_of_checks(project, gated, suites),
        *_of_writes(built, suites),
        *_of_hooks(project, built if in_transactions else []),
        *_of_meta(project),
    ]
    return [difference for difference in found if difference.nodes]


def as_lines(found: Iterable[Difference]) -> Iterator[str]:
    """Two lines for each. A few nodes are named as examples, and none twice unless a line would have no other."""
    named: set[str] = set()
    for difference in found:
        names = [node.name for node in difference.nodes if node.name not in named][:NAMES_SHOWN]
        names = names or [difference.nodes[0].name]
        named.update(names)
        examples = ", ".join(names) + (", ..." if len(names) < len(difference.nodes) else "")
        yield f"- {count(len(difference.nodes), difference.noun)} ({examples}): {difference.change}"
        yield f"  {difference.cure}"


def _of_checks(project: Project, gated: Sequence[Node], suites: Mapping[str, Suite]) -> Iterator[Difference]:
    tested = [node for node in gated if node.id in project.gating.tests]
    yield Difference(
        [node for node in tested if node.materialized not in ("view", "source")],
        "tested table",
        "a failing test keeps the new rows out, also under `dbt run`, `seed` and `snapshot`, and despite `--exclude`.",
        f"To test after publishing, give the test or the model {EXEMPT}, or the test `severity: warn`.",
    )
    read = {node.id for product in project.products for node in project.inputs(product)}
    views = [node for node in gated if node.materialized == "view" and can_block(project, node, suites[node.id])]
    yield Difference(
        sorted(views, key=lambda node: node.id not in read and bool(project.children(node))),  # the exposed ones first
        "tested view",
        "a failing test fails the view, also under `dbt run`. A new view is not made, and an old one still shows "
        "the rows.",
        f"To build them as tables, which hold rows back, put `views: store` in layergate.yml. Or give them {EXEMPT}.",
    )
    yield Difference(
        [node for node in tested if node.kind == "source" and not node.files],
        "tested source",
        "the tests run before any model that reads it, selected or not, and a failure blocks that model.",
        f"To leave a test to dbt, give it {EXEMPT}.",
    )
    yield Difference(
        _reordered(project),
        "model",
        "the build order changes, so that the other models which a test reads, as `relationships` does, come first.",
        f"To keep dbt's order, give that test {EXEMPT}.",
    )


def _reordered(project: Project) -> list[Node]:
    edges = [(project.nodes[before], project.nodes[after]) for before, after in project.gating.edges]
    added = (after for before, after in edges if before.kind != "source" and before not in project.ancestors(after))
    return list({node.id: node for node in added}.values())


def _of_writes(built: Sequence[Node], suites: Mapping[str, Suite]) -> Iterator[Difference]:
    yield Difference(
        [node for node in built if node.materialized in ("incremental", "snapshot") and not node.is_microbatch],
        "incremental table",
        "an old row that fails a test keeps the new rows out too.",
        "Run `dbt test` first. Repair what fails, or give the test a `where`.",
    )
    yield Difference(
        [node for node in built if any(map(is_implicit, suites[node.id].rules))],
        "model",
        "a NULL in the `unique_key` is a warning, and blocks a build that would repeat its row.",
        "Replace the NULL in the SELECT, as with `coalesce`.",
    )
    yield Difference(
        [node for node in built if node.is_microbatch],
        "microbatch model",
        "`--full-refresh` builds a second table, and publishes nothing unless every batch passes.",
        f"Allow room for the copy, or give the model {EXEMPT}.",
    )


def _of_hooks(project: Project, built: Sequence[Node]) -> Iterator[Difference]:
    def commits(node: Node) -> bool:
        found = (statements_of(hook.sql, node, project.dialect) or () for hook in node.hooks if not hook.after_commit)
        return any(statement.starts_with(*_TRANSACTION_CONTROL) for each in found for statement in each)

    def writes_late(node: Node) -> bool:
        return any(hook.after_commit and may_write_rows(hook.sql, node, project.dialect) for hook in node.hooks)

    yield Difference(
        list(filter(writes_late, built)),
        "model",
        "a post-hook with `transaction: false` runs only on rows that have passed, so it cannot repair one. If it "
        "may write them, it runs before the commit.",
        "If the hook changes rows, remove its `transaction: false`.",
    )
    yield Difference(
        list(filter(commits, built)),
        "model",
        "a hook's own BEGIN and COMMIT do nothing before the audit, and a block undoes what the hook wrote.",
        f"If its work must last, move it to `on-run-end`, or give the model {EXEMPT}.",
    )


def _of_meta(project: Project) -> Iterator[Difference]:
    yield Difference(
        [node for node in project.nodes.values() if any(column.pii for column in node.columns)],
        "table",
        "a column has `meta.pii`, so the warehouse's error messages are withheld where they may quote it.",
        "To read such an error, run the model's compiled SQL yourself.",
    )


def of_custom_materializations(nodes: Sequence[Node]) -> Difference:
    return Difference(
        nodes,
        "model",
        "a custom materialization runs in one transaction, so its steps commit only after the audit.",
        f"To commit step by step, give the model {EXEMPT}.",
    )


def of_refusal(reason: str, nodes: Sequence[Node]) -> Difference:
    return Difference(nodes, "model", "this engine refuses to start a build that selects such a model.", reason)
