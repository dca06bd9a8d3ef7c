import re
from pathlib import Path

import duckdb
from deltalake import DeltaTable

_TEXT = re.sub("--.*", "", (Path(__file__).parents[1] / "deploy" / "views.sql").read_text())
VIEWS = [statement for statement in _TEXT.split(";") if statement.strip()]


def in_duckdb(warehouse):
    engine = duckdb.connect()
    for name in ("node_drain", "node_drain_history", "runs"):
        engine.register(name, DeltaTable(warehouse / name).to_pandas())
    for statement in VIEWS:
        engine.execute(statement)
    return engine
