"""What can be checked of deploy/ without a Databricks workspace or a Kubernetes cluster."""

import os
import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from croniter import croniter
from databricks.bundles.jobs import Job

import shipcast
from shipcast_jobs.cli import parser

DEPLOY = Path(__file__).parents[1] / "deploy"
BUNDLE = yaml.safe_load((DEPLOY / "databricks.yml").read_text())


def assert_runnable(arguments):
    options = parser().parse_args(arguments)
    assert shipcast.load_config(DEPLOY / "shipcast.toml", ["warehouse=w", *options.overrides]).warehouse


@pytest.mark.parametrize("target", ["dev", "prod"])
@pytest.mark.parametrize("name", ["train", "score", "smoke_test"])
def test_each_job_is_valid_and_passes_arguments_that_shipcast_takes(name, target):
    values = {key: variable.get("default") for key, variable in BUNDLE["variables"].items()}
    values |= BUNDLE["targets"][target]["variables"]
    text = re.sub(r"\$\{var\.(\w+)}", lambda found: values[found[1]], (DEPLOY / "jobs" / f"{name}.yml").read_text())
    text = text.replace("${workspace.file_path}", str(DEPLOY)).replace("{{job.start_time.iso_date}}", "2026-11-02")
    job = Job.from_dict(yaml.safe_load(text)["resources"]["jobs"][name])
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
    for task in job.tasks:
        assert task.python_wheel_task.entry_point in project["entry-points"]["databricks"]
        assert_runnable(task.python_wheel_task.parameters)
    if job.schedule:
        assert croniter.is_valid(job.schedule.quartz_cron_expression, second_at_beginning=True)


def test_training_job_runs_on_single_node():
    (cluster,) = yaml.safe_load((DEPLOY / "jobs" / "train.yml").read_text())["resources"]["jobs"]["train"][
        "job_clusters"
    ]
    assert cluster["new_cluster"]["num_workers"] == 0
    assert cluster["new_cluster"]["spark_conf"]["spark.databricks.cluster.profile"] == "singleNode"


def test_the_crontab():
    for line in (DEPLOY / "crontab").read_text().splitlines()[2:]:
        *times, commands = line.replace("$(date -I)", "2026-11-02").split(maxsplit=5)
        assert croniter.is_valid(" ".join(times))
        for command in commands.split("&&"):
            assert_runnable(shlex.split(command)[1:])


def test_the_kubernetes_script_passes_the_command_on(tmp_path):
    (fake := tmp_path / "spark-submit").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    fake.chmod(0o755)
    names = {"K8S_API": "https://k8s.invalid", "IMAGE": "i", "UPLOADS": "s3a://b/u", "CONFIG": "/a b/shipcast.toml"}
    command = [DEPLOY / "kubernetes" / "submit.sh", "score", "--set", "forecast.days=7"]
    shown = subprocess.check_output(command, env=names | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}, text=True)
    assert shown.splitlines()[-4:] == ["score", "shipcast.toml", "--set", "forecast.days=7"]
