# The demo, in a schema of its own. It needs none of your data: `databricks bundle run smoke_test`.
resources:
  jobs:
    smoke_test:
      name: shipcast-smoke_test
      max_concurrent_runs: 1
      job_clusters:
        - job_cluster_key: main
          new_cluster:
            data_security_mode: SINGLE_USER
            spark_version: ${var.runtime}
            node_type_id: ${var.node_type}
            num_workers: 1
      tasks:
        - task_key: demo
          job_cluster_key: main
          libraries:
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: shipcast
            entry_point: main
            parameters:
              - demo
              - ${var.files}/smoke_test
              - --set
              - warehouse.schema=${var.schema}_smoke_test
              - --set
              - warehouse.files=${var.files}/smoke_test/files
