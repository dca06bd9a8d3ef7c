"""The command line, which spark-submit and Databricks wheel tasks share."""

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import shipcast
from shipcast_jobs.terminal import describe_failure, show_progress


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise shipcast.ConfigError(f"{message}: see `{self.prog} --help`.")


def _command(commands: Any, name: str, function: Callable[..., Any], configured: bool = True) -> Any:
    does = (function.__doc__ or "").splitlines()[0]
    command = commands.add_parser(name, help=does, description=does)
    command.set_defaults(function=function)
    if configured:
        command.add_argument("config", metavar="CONFIG", help="a TOML file")
        _add_overrides(command)
    return command


def _add_overrides(command: argparse.ArgumentParser) -> None:
    does = "override a setting, as in forecast.start=2026-11-02"
    command.add_argument("--set", dest="overrides", action="append", default=[], metavar="KEY=VALUE", help=does)


def parser() -> argparse.ArgumentParser:
    whole = _Parser(prog="shipcast", description=shipcast.__doc__)
    commands = whole.add_subparsers(required=True, metavar="COMMAND")
    init = _command(commands, "init", shipcast.init, configured=False)
    init.add_argument("sources", nargs="+", metavar="SOURCE", help="a file, a folder of files, a table, or NAME=PATH")
    init.add_argument("--out", default="shipcast.toml", metavar="FILE", help="default: shipcast.toml")
    demo = _command(commands, "demo", shipcast.demo, configured=False)
    demo.add_argument("folder", nargs="?", default="demo", metavar="DIR", help="where to put it (default: demo)")
    _add_overrides(demo)
    for name in (
        "check",
        "train",
        "score",
        "report",
        "run",
        "export",
        "explain",
        "backtest",
        "actuals",
        "retire",
        "models",
    ):
        _command(commands, name, getattr(shipcast, name))
    delivery = commands.add_parser("delivery", help="Train a model of delivery outcomes, or choose modes with it.")
    steps = delivery.add_subparsers(required=True, metavar="STEP")
    _command(steps, "train", shipcast.delivery_train)
    _command(steps, "score", shipcast.delivery_score)

    commands.choices["score"].add_argument(
        "--scenario", metavar="NAME", help="score this one, and any that is out of date"
    )
    for name in ("report", "run", "export"):
        commands.choices[name].add_argument("--out", metavar="FILE", help="write the file here instead")
    explain = commands.choices["explain"]
    explain.add_argument("order", nargs="?", metavar="ORDER", help="an order_id in future_orders or orders")
    for name in ("zip", "sku", "ship-option", "units", "order-time"):
        explain.add_argument(f"--{name}", help="of a made-up order, in place of ORDER")
    explain.add_argument("--scenario", default="base", metavar="NAME")
    models = commands.choices["models"]
    models.add_argument("--delivery", action="store_true", help="the delivery models, and not the routing ones")
    change = models.add_mutually_exclusive_group()
    change.add_argument("--pin", type=int, metavar="VERSION", help="make it current, and keep it through retraining")
    change.add_argument("--unpin", action="store_true", help="let retraining replace the current model again")
    change.add_argument("--roll-back", action="store_true", help="go back to the model that was current before")
    return whole


def main(argv: Sequence[str] | None = None) -> None:
    """Returns on success and raises on failure, as a Databricks wheel task must."""
    options = vars(parser().parse_args(argv))
    function = options.pop("function")
    if "config" in options:
        options["config"] = shipcast.load_config(options["config"], options.pop("overrides"))
    with show_progress():
        result = function(**options)
    print(f"\n{result.summary}")


def console() -> None:
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        sys.exit(f"shipcast: {describe_failure(error)}")
