import re
import runpy
import tomllib
from pathlib import Path

import pytest

import shipcast

DOCS = Path(__file__).parents[1] / "docs"


def test_the_reference_pages_match_their_declarations():
    for name, page in runpy.run_path(str(DOCS / "write_reference.py"))["PAGES"].items():
        assert (DOCS / name).read_text() == page(), "run python docs/write_reference.py"


@pytest.mark.parametrize(
    "page",
    [
        "own-data.md",
        "inputs.md",
        "demand.md",
        "forecasts.md",
        "model.md",
        "running.md",
        "delivery.md",
        "planning.md",
        "operations.md",
    ],
)
def test_every_toml_example_is_a_valid_config(page):
    examples = re.findall(r"```toml\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert examples
    for example in examples:
        assert shipcast.load_config({"warehouse": "warehouse"} | tomllib.loads(example)).warehouse
