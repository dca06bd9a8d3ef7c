import os
import pickle
from types import SimpleNamespace

import pytest
from pyspark.ml.torch import distributor
from pyspark.resource import ResourceInformation

from shipcast.config.settings import TrainSettings
from shipcast.training.placement import gpu_of, run_placed


@pytest.mark.parametrize(
    ("assigned_gpus", "visible_gpus", "expected"), [([], "", 1), (["2"], "", 2), (["5"], "4,5,6", 1), (["3"], "3", 0)]
)
def test_task_takes_gpu_that_spark_assigned(monkeypatch, assigned_gpus, visible_gpus, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_gpus)
    task = SimpleNamespace(resources=lambda: {"gpu": ResourceInformation("gpu", assigned_gpus)}, partitionId=lambda: 7)
    assert gpu_of(task, len(visible_gpus.split(",")) if visible_gpus else 3) == expected


class FakeDistributor:
    """Changes the environment as TorchDistributor does between unpickling its arguments and pickling them again."""

    def __init__(self, use_gpu, **_):
        self.use_gpu = use_gpu

    def run(self, function, argument):
        argument = pickle.loads(pickle.dumps(argument))
        os.environ["CUDA_VISIBLE_DEVICES"] = "assigned" if self.use_gpu else ""
        return function(pickle.loads(pickle.dumps(argument)))


@pytest.mark.parametrize(
    ("gpu_amount", "expected"), [(None, "3"), ("0", "3"), ("0.25", "3"), ("1", "assigned"), ("2", "assigned")]
)
def test_worker_training_sees_gpu_for_any_task_amount(monkeypatch, gpu_amount, expected):
    monkeypatch.setattr(distributor, "TorchDistributor", FakeDistributor)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.setenv("PYTHONPATH", "")
    spark = SimpleNamespace(conf={"spark.task.resource.gpu.amount": gpu_amount})
    assert run_placed(spark, TrainSettings(on="worker"), lambda _: os.environ["CUDA_VISIBLE_DEVICES"]) == expected
