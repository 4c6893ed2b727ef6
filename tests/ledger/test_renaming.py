"""What the ledger holds of a model follows its new name, on one target only."""

from datetime import date

from layergate.ledger.ledger import Ledger
from layergate.ledger.records import HistoryPoint, ModelResult, Waiver
from layergate.ledger.renaming import rename_node
from layergate.project.config import Config

OLD, NEW, D1, D2 = "model.shop.old", "model.shop.new", date(2024, 3, 1), date(2024, 3, 2)


def test_history_and_waivers_move_and_the_new_names_own_values_stay(tmp_path):
    def build(ledger, node_id, *points):
        history = [HistoryPoint("rows", day, value, "normal", None, None) for day, value in points]
        ledger.record(ledger.start_run("id", "build", D2, []), ModelResult(node_id, "published", history=history))

    with Ledger(tmp_path, Config(), "prod") as prod, Ledger(tmp_path, Config(), "dev") as dev:
        build(prod, OLD, (D1, 1), (D2, 2))
        build(prod, NEW, (D2, 20))
        build(dev, OLD, (D1, 5))
        prod.history.waive(Waiver(OLD, "positive_old_n", D1, "Refunds", "me"))
        rename_node(prod, OLD, NEW, {"positive_old_n": "positive_new_n"})

        assert sorted((point.day, point.value) for point in prod.history.points(NEW)) == [(D1, 1), (D2, 20)]
        assert [(waiver.node_id, waiver.rule_id) for waiver in prod.history.waivers()] == [(NEW, "positive_new_n")]
        assert (list(prod.latest()), list(dev.latest()), len(dev.history.points(OLD))) == ([NEW], [OLD], 1)
