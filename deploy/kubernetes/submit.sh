#!/usr/bin/env bash
# Usage: K8S_API=https://... IMAGE=... CONFIG=shipcast.toml submit.sh score [--set KEY=VALUE ...]
# The config's inputs and warehouse must be URIs. The pods' service account must be able to reach them.
set -euo pipefail

exec spark-submit \
  --master "k8s://$K8S_API" \
  --deploy-mode cluster \
  --name shipcast \
  --packages io.delta:delta-spark_2.13:4.0.1,org.apache.hadoop:hadoop-aws:3.4.1 \
  --conf spark.jars.ivy=/tmp/ivy \
  --conf spark.kubernetes.container.image="$IMAGE" \
  --conf spark.kubernetes.authenticate.driver.serviceAccountName=spark \
  --conf spark.kubernetes.file.upload.path="${UPLOADS:?a URI where spark-submit may put the config}" \
  --conf spark.driver.memory=4g \
  --conf spark.driver.memoryOverhead=4g \
  --conf spark.executor.instances=2 \
  --conf spark.executor.cores=4 \
  --conf spark.executor.memory=6g \
  --conf spark.executor.memoryOverhead=5g \
  --files "$CONFIG" \
  local:///opt/shipcast/jobs/submit.py "$1" "$(basename "$CONFIG")" "${@:2}"
