# Nightly, from the day on which it runs.
resources:
  jobs:
    score:
      name: shipcast-score
      schedule:
        quartz_cron_expression: 0 0 7 * * ?
        timezone_id: UTC
      max_concurrent_runs: 1
      job_clusters:
        - job_cluster_key: main
          new_cluster:
            data_security_mode: SINGLE_USER
            spark_version: ${var.runtime}
            node_type_id: ${var.node_type}
            num_workers: 2
      tasks:
        - task_key: score
          job_cluster_key: main
          libraries:
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: shipcast
            entry_point: main
            parameters:
              - score
              - ${workspace.file_path}/shipcast.toml
              - --set
              - warehouse.schema=${var.schema}
              - --set
              - warehouse.files=${var.files}
              - --set
              - forecast.start={{job.start_time.iso_date}}
        - task_key: actuals
          depends_on:
            - task_key: score
          job_cluster_key: main
          libraries:
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: shipcast
            entry_point: main
            parameters:
              - actuals
              - ${workspace.file_path}/shipcast.toml
              - --set
              - warehouse.schema=${var.schema}
              - --set
              - warehouse.files=${var.files}
        - task_key: report
          depends_on:
            - task_key: actuals
          job_cluster_key: main
          libraries:
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: shipcast
            entry_point: main
            parameters:
              - report
              - ${workspace.file_path}/shipcast.toml
              - --set
              - warehouse.schema=${var.schema}
              - --set
              - warehouse.files=${var.files}
              - --out
              - ${var.files}/report.html
