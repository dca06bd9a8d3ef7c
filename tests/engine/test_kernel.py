"""The scoring kernel against the PyTorch network, and what workers import."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import shipcast_models
from logit_examples import SKU_COUNT, build_shape, simulate_examples
from shipcast_models.inference.candidates import Candidates
from shipcast_models.inference.distance import km_between
from shipcast_models.inference.kernel import score_candidates
from shipcast_models.routing.affinity import Affinity
from shipcast_models.routing.export import export_weights
from shipcast_models.routing.network import RoutingNetwork
from shipcast_models.routing.router import Router


def compare_with_network(seed, fc_count, line_count, hidden_sizes):
    """Draw every weight and input at random, with points anywhere on Earth and some unknown FCs and items."""
    torch.manual_seed(seed)
    network = RoutingNetwork(build_shape(fc_count, hidden_sizes))
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    scores = torch.nn.functional.pad(torch.randn(SKU_COUNT // 2, fc_count), (1, 0, 1, 0))
    router = replace(Router.from_network(network), affinities={"sku": Affinity(torch.arange(0, SKU_COUNT, 2), scores)})
    examples = simulate_examples(fc_count, line_count, seed=seed)[0]
    lines = examples.lines._replace(
        point=torch.nn.functional.normalize(
            examples.lines.point + torch.rand(line_count, 1) * torch.randn(line_count, 3)
        ),
        region_code=torch.randint(3, (line_count,), dtype=torch.int32),
        ship_option_index=torch.randint(2, (line_count,), dtype=torch.int32),
        weight_band_index=torch.randint(64, (line_count,), dtype=torch.int32),
    )
    fcs = examples.fcs._replace(region_code=torch.randint(3, (fc_count,), dtype=torch.int32))
    examples = replace(examples, lines=lines, fcs=fcs.mask_embeddings(torch.rand(fc_count) < 0.8))
    examples.states[::7] = 0
    pairs = examples.build_pairs()
    fc_scores = torch.randn(fc_count)
    expected = examples.scatter_scores(pairs, router.score_pairs(pairs) + fc_scores[pairs.fc_index]).softmax(dim=1)

    candidates = Candidates.from_mask(examples.states.numpy() > 0)
    arrays = {name: tensor.numpy() for name, tensor in lines._asdict().items()}
    scored = score_candidates(export_weights(router, examples.fcs), arrays, candidates, fc_scores.numpy())
    actual = scored.weight / np.bincount(candidates.line_index, scored.weight)[candidates.line_index]
    is_wrong = ~np.isclose(actual, expected[examples.states > 0], rtol=1e-4, atol=1e-6)
    # A distance within a rounding error of a step's edge may fall on either side of it.
    steps = 256 / np.log(300) * np.log(torch.stack([pairs.km, pairs.zip3_km]).double().numpy() / 20)
    is_on_edge = (np.abs(steps - steps.round()) < 2e-4).any(axis=0)
    assert is_on_edge.mean() < 0.01 or is_on_edge.sum() < 10
    assert set(candidates.line_index[is_wrong]) <= set(candidates.line_index[is_on_edge])
    points = (lines.point.numpy()[candidates.line_index], fcs.point.numpy()[candidates.fc_index])
    expected_km = km_between(*(array.astype(float) for array in points))
    assert np.allclose(scored.km[expected_km < 15_000], expected_km[expected_km < 15_000], rtol=2e-6)
    assert np.array_equal(scored.in_region, pairs.is_in_region)


@given(
    st.integers(0, 2**31), st.integers(1, 70), st.integers(50, 1500), st.tuples(st.integers(1, 40), st.integers(1, 40))
)
def test_kernel_equals_network(seed, fc_count, line_count, hidden_sizes):
    compare_with_network(seed, fc_count, line_count, hidden_sizes)


def run_python(code, **environment):
    python_path = os.pathsep.join([*sys.path, str(Path(__file__).parent)])
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": python_path} | environment, check=True)


@pytest.mark.cluster
@pytest.mark.parametrize("cpu_name", ["haswell", "generic"])
def test_kernel_equals_network_on_other_cpus(cpu_name, tmp_path):
    code = "from test_kernel import compare_with_network; compare_with_network(1, 60, 2000, (32, 16))"
    run_python(
        code, NUMBA_CPU_NAME=cpu_name, NUMBA_CPU_FEATURES="", NUMBA_CACHE_DIR=str(tmp_path), NUMBA_BOUNDSCHECK="1"
    )


def test_worker_modules_import_no_torch_or_pydantic():
    run_python(
        "import sys, shipcast.engine.task, shipcast.storage.block_tasks, shipcast.inputs.encoding\n"
        "assert not {'torch', 'pydantic', 'pyspark'} & set(sys.modules)"
    )


def test_parsing_modules_import_no_torch_or_pydantic():
    run_python(
        "import sys, shipcast.inputs.orders, shipcast.inputs.inventory, shipcast.inputs.files\n"
        "import shipcast.demand.generation_plan, shipcast.routing.replay_tasks, shipcast.routing.udf_tasks\n"
        "assert not {'torch', 'pydantic'} & set(sys.modules)"
    )


def test_compiled_code_runs_from_zip_without_writable_home(tmp_path):
    package = Path(shipcast_models.__file__).parent
    subprocess.run([sys.executable, "-m", "zipfile", "-c", tmp_path / "code.zip", package], check=True)
    (tmp_path / "file").touch()
    run_python(
        f"import sys; sys.path.insert(0, '{tmp_path / 'code.zip'}')\n"
        "from shipcast_models.inference import stock_levels\n"
        "assert 'code.zip' in stock_levels.__file__ and stock_levels.get_stock_level(2.0, 1.0) == 2",
        HOME=str(tmp_path / "file"),
        XDG_CACHE_HOME=str(tmp_path / "file" / "cache"),
    )
