"""Where networks run: on the driver or an executor, on its CPU or its GPU."""

import gc
import os
import sys
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import TypeVar

import torch
from pyspark import TaskContext
from pyspark.sql import SparkSession

from shipcast.config.settings import TrainSettings
from shipcast.errors import SetupError, ShipcastError, first_line

T = TypeVar("T")
VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"


class _ExecutorEnvironment:
    """Prepares the environment of TorchDistributor's subprocess, which offers no hook but its pickled arguments.

    The executor unpickles this argument before TorchDistributor changes the environment, and pickles it again just
    before it starts the subprocess.
    """

    def __init__(self, restores_gpus: bool) -> None:
        self.restores_gpus = restores_gpus

    def __reduce__(self) -> tuple[type["_SavedEnvironment"], tuple[bool]]:
        return _SavedEnvironment, (self.restores_gpus,)


class _SavedEnvironment:
    def __init__(self, restores_gpus: bool) -> None:
        self.restores_gpus = restores_gpus
        self.visible_gpus = os.environ.get(VISIBLE_GPUS)

    def __reduce__(self) -> tuple[type[object], tuple[()]]:
        # The subprocess must find what --py-files shipped.
        os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
        # With use_gpu=False, TorchDistributor has hidden every GPU, from the worker's later tasks too.
        if self.restores_gpus:
            os.environ.pop(VISIBLE_GPUS, None)
            if self.visible_gpus is not None:
                os.environ[VISIBLE_GPUS] = self.visible_gpus
        return object, ()


def run_placed(spark: SparkSession, settings: TrainSettings, train: Callable[[str], T]) -> T:
    """Call `train` with the name of a torch device."""

    def attempt(_: object) -> T | ShipcastError:
        # Returned and not raised, since an executor's exception reaches the driver as a page of log.
        try:
            return train(_device(settings))
        except ShipcastError as error:
            return error

    if settings.on == "driver":
        return train(_device(settings))
    from pyspark.ml.torch.distributor import TorchDistributor

    try:
        # TorchDistributor assigns only whole GPUs, and Spark also schedules fractions.
        gpu_amount = spark.conf.get("spark.task.resource.gpu.amount", None) or "0"
        use_gpu = gpu_amount.isdigit() and int(gpu_amount) > 0 and settings.device != "cpu"
        distributor = TorchDistributor(num_processes=1, local_mode=False, use_gpu=use_gpu)
        outcome = distributor.run(attempt, _ExecutorEnvironment(restores_gpus=not use_gpu))
    except Exception as error:
        raise SetupError(
            f'Training on a worker failed ({first_line(error)}): see the executor\'s log, or set train.on = "driver".'
        ) from error
    if isinstance(outcome, ShipcastError):
        raise outcome
    assert outcome is not None
    return outcome


def check_can_train(settings: TrainSettings) -> None:
    """Before the inputs are read, which may take minutes."""
    if settings.mlflow_experiment and not find_spec("mlflow"):
        raise SetupError("train.mlflow_experiment needs MLflow: install Shipcast with its `mlflow` extra.")
    if settings.on == "driver":
        _device(settings)


def _device(settings: TrainSettings) -> str:
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise SetupError(
            f'train.device is "cuda", but the {settings.on} has no GPU that PyTorch can use: set it to "auto".'
        )
    return "cuda" if settings.device != "cpu" and torch.cuda.is_available() else "cpu"


def settle_in_task(*networks: torch.nn.Module) -> None:
    """Take one core, and move a task's own copies of the networks to its GPU if it has one."""
    _settle_process()
    if torch.cuda.is_available():
        for network in networks:
            network.to(f"cuda:{gpu_of(TaskContext.get(), torch.cuda.device_count())}")


@cache
def _settle_process() -> None:
    torch.set_num_threads(1)
    # Spark collects garbage after each task, and would walk all of PyTorch's and Numba's objects every time.
    gc.freeze()


def gpu_of(task: TaskContext | None, visible: int) -> int:
    """The one that Spark gave the task. Where Spark schedules none, tasks take turns."""
    given = task.resources().get("gpu") if task else None
    if not (given and given.addresses):
        return task.partitionId() % visible if task else 0
    listed = os.environ.get(VISIBLE_GPUS, "").split(",")
    # Spark numbers the machine's GPUs, and CUDA only those that it is shown.
    return listed.index(given.addresses[0]) if given.addresses[0] in listed else int(given.addresses[0]) % visible
