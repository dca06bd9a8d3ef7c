"""Stored models keep every key and value. Renaming a class or a field must not change what a format stores."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch

from shipcast.delivery.model import DeliveryModel
from shipcast.routing.model import RoutingModel

MODEL_CLASSES = pytest.mark.parametrize("model_class", [RoutingModel, DeliveryModel])


@pytest.fixture(scope="module")
def load_and_save(tmp_path_factory):
    """Return a function that gives a model's metadata and tensors as stored, and as the loaded model writes them."""
    root = tmp_path_factory.mktemp("stored")
    for archive in Path(__file__).with_name("stored").glob("*.tar.xz"):
        shutil.unpack_archive(archive, root / archive.name, filter="data")

    def convert(format_version, model_class):
        (directory,) = (root / f"format-{format_version}.tar.xz" / "models" / model_class.KIND).iterdir()
        stored_files = {path.name: path.read_bytes() for path in directory.iterdir()}
        return [
            (json.loads(files["model.json"]), safetensors.torch.load(files["model.safetensors"]))
            for files in (stored_files, model_class.from_files(stored_files, str(directory)).to_files())
        ]

    return convert


def list_values(metadata):
    """Return the leaves of a JSON object, without the keys of its objects."""
    if isinstance(metadata, dict):
        return [leaf for value in metadata.values() for leaf in list_values(value)]
    return [json.dumps(metadata)]


@MODEL_CLASSES
def test_current_format_keeps_every_key_and_value(load_and_save, model_class):
    (expected_metadata, expected_tensors), (metadata, tensors) = load_and_save(2, model_class)
    assert metadata == expected_metadata
    assert safetensors.torch.save(tensors) == safetensors.torch.save(expected_tensors)


@MODEL_CLASSES
def test_format_1_migration_keeps_every_metadata_value(load_and_save, model_class):
    (stored, _), (migrated, _) = load_and_save(1, model_class)
    assert migrated["format_version"] == 2
    if model_class is RoutingModel:
        assert migrated["encoder"].pop("regions") == []
        assert migrated["shape"].pop("region_count") == 1
    else:
        assert migrated.pop("usual_km_weights") is None
    assert migrated.keys() == stored.keys()
    for key in stored.keys() - {"format_version", "weights_sha256"}:
        assert list_values(migrated[key]) == list_values(stored[key]), key


@MODEL_CLASSES
def test_format_1_migration_keeps_every_tensor(load_and_save, model_class):
    (_, stored), (_, migrated) = load_and_save(1, model_class)
    migrated_values = [tensor.numpy().tobytes() for tensor in migrated.values()]
    for name, tensor in stored.items():
        assert any(values.startswith(tensor.numpy().tobytes()) for values in migrated_values), name
