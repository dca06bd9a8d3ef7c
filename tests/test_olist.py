import runpy
import shutil
from pathlib import Path

import shipcast

EXAMPLE = Path(__file__).parents[1] / "examples" / "olist"


def test_the_example_trains_and_scores_on_real_orders(spark, public_data, tmp_path):
    runpy.run_path(str(EXAMPLE / "prepare.py"))["prepare"](public_data / "olist", tmp_path / "prepared")
    result = shipcast.run(shutil.copy(EXAMPLE / "shipcast.toml", tmp_path))
    nll = dict(result.metrics.where("split = 'test' AND metric = 'nll'").select("model", "value").collect())
    assert nll["shipcast"] < min(nll["zip2"], nll["nearest_fc"])
    assert result.node_drain.toPandas().groupby("fc").expected_units.sum().idxmax() == "SP"
