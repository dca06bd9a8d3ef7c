"""Write tables.md and config.md from their declarations: `python docs/write_reference.py`."""

import json
from pathlib import Path

from pydantic import BaseModel

from shipcast.config import base, delivery, scenarios, settings
from shipcast.schema.inputs import INPUTS
from shipcast.schema.limits import LIMITS
from shipcast.schema.outputs import OUTPUTS

GENERATED = "<!-- Written by docs/write_reference.py. -->"
SECTIONS = {
    "Top level": settings.Config,
    "`warehouse`": settings.WarehouseSettings,
    "`inputs.NAME`": base.Source,
    "`[read.NAME]`": settings.ReadSettings,
    "`[train]`": settings.TrainSettings,
    "`[forecast]`": settings.ForecastSettings,
    "`[[forecast.peaks]]`": settings.Peak,
    "`[scenarios.NAME]`": scenarios.Scenario,
    "`[[scenarios.NAME.close]]`": scenarios.Closure,
    "`[[scenarios.NAME.open]]`": scenarios.Opening,
    "`[[scenarios.NAME.capacity]]`": scenarios.CapacityChange,
    "`[[scenarios.NAME.scale_demand]]`": scenarios.DemandScale,
    "`[[scenarios.NAME.move_orders]]`": scenarios.OptionMove,
    "`[[scenarios.NAME.block]]`": scenarios.LaneBlock,
    "`[[scenarios.NAME.mode_policy]]`": scenarios.LineChange,
    "`[delivery]`": delivery.DeliverySettings,
    "`[delivery.features]`": delivery.DeliveryFeatures,
    "`[backtest]`": settings.BacktestSettings,
    "`[actuals]`": settings.ActualsSettings,
    "`[spark]`": settings.SparkSettings,
}


def tables_page():
    lines = [GENERATED, "# Tables"]
    for title, tables in (("Inputs", INPUTS), ("Outputs", OUTPUTS)):
        lines += ["", f"## {title}"]
        for table in tables.values():
            needs = " or ".join(" and ".join(group) for group in table.one_of)
            remarks = [table.comment, needs and f"It needs {needs}.", table.strict and "Any bad row stops the run."]
            lines += ["", f"### {table.name}", "", " ".join(filter(None, remarks)), ""]
            lines += ["| Column | Type | Meaning |", "|---|---|---|"]
            for column in table.columns:
                default = "" if column.default is None else f" Default: {json.dumps(column.default)}."
                lines.append(
                    f"| `{column.name}` | {column.dtype}{', required' * column.required} | {column.comment}{default} |"
                )
    lines += ["", "## Limits", "", "Larger inputs are refused.", "", "| | At most |", "|---|---|"]
    return "\n".join([*lines, *(f"| {what} | {most:,} |" for what, most in LIMITS.items()), ""])


def config_page():
    lines = [GENERATED, "# Config", "", "TOML, or a dict in Python. Relative paths start at the config's folder."]
    lines.append("`--set KEY=VALUE` overrides any setting, as in `--set forecast.start=2026-11-02`.")
    for title, section in SECTIONS.items():
        lines += ["", f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        for name, field in section.model_fields.items():
            blank = field.default in (None, (), {}) or isinstance(field.default, BaseModel)
            default = "required" if field.is_required() else "" if blank else f"`{json.dumps(field.default)}`"
            lines.append(f"| `{field.alias or name}` | {default} | {field.description} |")
    return "\n".join([*lines, ""])


PAGES = {"tables.md": tables_page, "config.md": config_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(__file__).with_name(name).write_text(page())
