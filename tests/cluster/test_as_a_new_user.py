"""The manual's commands and the notebooks, run as they are printed."""

import os
import re
import runpy
import shlex
import sys
from types import SimpleNamespace

import pytest
from deltalake import DeltaTable
from processes import ROOT, SHIPCAST, run

import shipcast
from shipcast_jobs.cli import main
from small_network import DELIVERY, ITEMS, ZIPS, fcs_with, order_log, shipment_log

pytestmark = pytest.mark.cluster
NAMES = {"EWR": "EWR1", "CMH": "CMH1", "Mdw": "MDW2", "LAX": "LAX1"}
TABLES = {"orders": order_log(), "fcs": fcs_with(EWR=60, CMH=50, Mdw=50, LAX=60), "shipments": shipment_log(1000)}
TABLES = {name: table.replace({"fc": NAMES}) for name, table in TABLES.items()}
PLAIN = {name: value for name, value in os.environ.items() if "SPARK" not in name and name != "PYTHONPATH"}


def blocks(page, languages):
    return re.findall(rf"```({languages})\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def exports_in(folder):
    (folder / "data").mkdir()
    theirs = {
        "order_id": "Order No",
        "order_time": "Order Date",
        "zip": "Postal Code",
        "fc": "Warehouse",
        "units": "Qty",
    }
    for name in ("orders", "fcs"):
        TABLES[name].rename(columns=theirs).to_csv(folder / "data" / f"{name}.csv", index=False)


def installed(folder, source):
    uv, python = SHIPCAST.with_name("uv"), folder / "venv" / "bin" / "python"
    run(uv, "build", "--wheel", "--out-dir", folder, ROOT)
    run(uv, "venv", "--python", sys.executable, folder / "venv")
    package = f"{next(folder.glob('*.whl'))}[spark]" if source == "wheel" else f"shipcast[spark] @ git+{ROOT.as_uri()}"
    run(uv, "pip", "install", "--python", python, package)
    return PLAIN | {"PATH": f"{python.parent}:{PLAIN['PATH']}"}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_from_csv_files_to_a_report_that_compares_two_scenarios(source, tmp_path):
    exports_in(tmp_path)
    script = "".join(text for _, text in blocks("own-data.md", "sh"))
    run("bash", "-euc", script, cwd=tmp_path, env=installed(tmp_path, source))
    report = (tmp_path / "report.html").read_text()
    assert "CMH1 gives up" in report and "busy_november" in report


def test_a_wheel_installed_elsewhere_runs_the_demo(tmp_path):
    done = run("shipcast", "demo", cwd=tmp_path, env=installed(tmp_path, "wheel"))
    print(done.stderr, shown := done.stdout)
    assert int(shown.split("Scored ")[1].split()[0].replace(",", "")) >= 1_000_000
    sums = (
        DeltaTable(tmp_path / "demo" / "warehouse" / "node_drain")
        .to_pandas()
        .groupby("scenario")
        .sum(numeric_only=True)
    )
    assert set(sums.index) == {"base", "no_ohio", "milwaukee", "best_modes"}
    cost = sums.expected_shipping_cost / sums.expected_shipping_cost["base"]
    # Closing one small FC of sixty, and moving its stock, must not pass for a saving.
    assert cost["best_modes"] < 0.95 and cost["no_ohio"] > 0.998


def test_the_other_pages_commands_and_snippets(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs = TABLES | {"zips": ZIPS, "items": ITEMS}
    for name, table in inputs.items():
        table.to_csv(f"{name}.csv", index=False)
    listed = "".join(f'{name} = "{name}.csv"\n' for name in inputs)
    modes = ", ".join(f'{mode} = "{option}"' for mode, option in DELIVERY["ship_options"].items())
    more = f"[forecast]\ndays = 7\n[delivery]\nship_options = {{ {modes} }}\n[scenarios.no_ohio]\nclose = 'CMH1'\n"
    (tmp_path / "shipcast.toml").write_text(f'warehouse = "warehouse"\n[inputs]\n{listed}{more}')
    names = {"spark": spark} | {name: spark.createDataFrame(table) for name, table in inputs.items()}
    for name in ("orders", "items"):
        names[name].createOrReplaceTempView(name)
    shipcast.train("shipcast.toml")
    ran = 0
    for page in ("planning.md", "delivery.md", "running.md", "sql.md"):
        for language, text in blocks(page, "sh|python|sql"):
            text = text.replace("/data/warehouse", str(tmp_path / "warehouse"))
            if language == "python":
                exec(text, names)
            for statement in text.split(";")[:-1] if language == "sql" else ():
                spark.sql(statement).collect()
            for line in text.splitlines():
                if line.startswith("shipcast "):
                    main(shlex.split(line, comments=True)[1:])
            ran += 1
    assert ran >= 8
    assert (tmp_path / "forecast.xlsx").exists()


def test_the_notebooks_on_catalog_tables(spark, tmp_path):
    spark.sql("CREATE SCHEMA retail")
    for name, table in TABLES.items():
        spark.createDataFrame(table).write.format("delta").saveAsTable(f"retail.{name}")
    given, shown = {"source": "retail", "schema": "planning", "files": str(tmp_path)}, []
    notebook = {
        "spark": spark,
        "dbutils": SimpleNamespace(widgets=SimpleNamespace(text=lambda *_: None, get=given.get)),
        "display": lambda what: shown.append(len(what.collect()) if hasattr(what, "collect") else len(what.axes)),
        "displayHTML": lambda html: shown.append(html.count("<img")),
    }
    for name in ("first_forecast", "what_if_study", "mode_policy"):
        path = ROOT / "deploy" / "notebooks" / f"{name}.py"
        assert path.read_text().startswith("# Databricks notebook source")
        runpy.run_path(str(path), notebook)
    assert len(shown) == 7 and all(shown)

    config = {"warehouse": {"schema": "planning", "files": tmp_path}, "forecast": {"days": 3}}
    result = shipcast.score(config | {"inputs": {name: {"table": f"retail.{name}"} for name in ("orders", "fcs")}})
    assert '"orders": 0' in result.runs.where(f"run_id = '{result.run_id}'").first().input_versions
    assert spark.table("planning.node_drain").count() == 12
    assert spark.catalog.getTable("planning.node_drain").description
    assert "<table" in result._repr_html_()
