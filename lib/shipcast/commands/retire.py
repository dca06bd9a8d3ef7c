"""Remove the scenarios that have left the config."""

from shipcast.commands.result import Result
from shipcast.inputs.inputs import Inputs
from shipcast.scenarios.plan import scenarios_of
from shipcast.schema.outputs import OUTPUTS
from shipcast.warehouse.published import Published
from shipcast.warehouse.runs import Run


def retire(inputs: Inputs) -> Result:
    run = Run.start("retire", inputs)
    with run.turn():
        run.retired = sorted(Published.now(run.warehouse).scenarios.keys() - scenarios_of(inputs.config, None).keys())
        if not run.retired:
            return Result.of(run, "Every published scenario is still in the config.")
        tables = [name for name, table in OUTPUTS.items() if table.partition == "scenario"]
        run.publish(run.emptied(tables, run.retired))
    return Result.of(run, f"Retired {', '.join(run.retired)}. Only node_drain_history keeps it.")
