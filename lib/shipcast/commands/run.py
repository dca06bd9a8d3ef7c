"""Everything that the inputs allow, in turn."""

from pathlib import Path

from shipcast.commands import delivery
from shipcast.commands.actuals import actuals
from shipcast.commands.report import report
from shipcast.commands.result import Result
from shipcast.commands.score import score
from shipcast.commands.train import train
from shipcast.inputs.inputs import Inputs


def run(inputs: Inputs, out: str | Path | None = None) -> Result:
    steps = [train, *[delivery.train] * ("shipments" in inputs), *[delivery.score] * ("future_shipments" in inputs)]
    results = [step(inputs) for step in steps]
    results.append(actuals(inputs))
    scored = score(inputs)
    return Result.joined([*results, scored, report(inputs, out)], scored)
