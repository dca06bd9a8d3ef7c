import os
import subprocess
import sys
from pathlib import Path

import pytest

import shipcast
from shipcast_jobs.cli import main
from small_network import write_inputs


@pytest.mark.parametrize(
    ("text", "environment", "message"),
    [
        (None, {}, "shipcast.toml"),
        ("warehouse = ", {}, "TOML"),
        ("[inputs]", {}, "add the setting 'warehouse'"),
        ('warehouse = "w"\n[forecast]\nfeedbak = false', {}, "unknown key 'feedbak' (did you mean 'feedback'?)"),
        ('warehouse = "w"\n[inputs]\norder = "o.csv"', {}, "unknown input 'order' (did you mean 'orders'?)"),
        ('warehouse = "w"', {"JAVA_HOME": "/nowhere"}, "Java was not found at JAVA_HOME=/nowhere"),
    ],
)
def test_a_mistake_is_one_line_and_a_failing_exit(tmp_path, text, environment, message):
    if text:
        (tmp_path / "shipcast.toml").write_text(text)
    command = [Path(sys.executable).with_name("shipcast"), "train", tmp_path / "shipcast.toml"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 1
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1


def test_check_then_run_with_an_override(spark, tmp_path, capsys):
    config = str(write_inputs(tmp_path))
    main(["check", config])
    assert "fit to use" in capsys.readouterr().out
    with pytest.raises(shipcast.ModelError, match="run `shipcast train` first"):
        main(["score", config])
    assert not (tmp_path / "warehouse").exists()
    main(["run", config, "--set", "forecast.days=3"])
    shown = capsys.readouterr().out
    assert all(
        text in shown for text in ("nearest_fc", "from 2026-03-02 to 2026-03-04", "LAX", str(tmp_path / "warehouse"))
    )
    assert shipcast.read(config, "node_drain").count() == 12


def test_the_demo_does_not_overwrite_a_users_files(spark, tmp_path):
    (tmp_path / "fcs.csv").write_text("mine")
    with pytest.raises(shipcast.ConfigError, match="already holds fcs"):
        shipcast.demo(tmp_path)
    assert (tmp_path / "fcs.csv").read_text() == "mine"
