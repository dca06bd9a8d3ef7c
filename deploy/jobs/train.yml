# Weekly, on a single node: its cores read the log, and its GPU trains.
resources:
  jobs:
    train:
      name: shipcast-train
      schedule:
        quartz_cron_expression: 0 0 4 ? * SUN
        timezone_id: UTC
      max_concurrent_runs: 1
      job_clusters:
        - job_cluster_key: main
          new_cluster:
            data_security_mode: SINGLE_USER
            spark_version: ${var.gpu_runtime}
            node_type_id: ${var.gpu_node_type}
            num_workers: 0
            spark_conf:
              spark.databricks.cluster.profile: singleNode
              spark.master: local[*]
            custom_tags:
              ResourceClass: SingleNode
      tasks:
        - task_key: train
          job_cluster_key: main
          libraries:
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: shipcast
            entry_point: main
            parameters:
              - train
              - ${workspace.file_path}/shipcast.toml
              - --set
              - warehouse.schema=${var.schema}
              - --set
              - warehouse.files=${var.files}
              - --set
              - train.device=cuda
