bundle:
  name: shipcast

include:
  - jobs/*.yml

artifacts:
  shipcast:
    type: whl
    path: .
    build: pip wheel --no-deps --wheel-dir dist ..

sync:
  include:
    - shipcast.toml
    - notebooks/*.py

variables:
  schema:
    description: The catalog and schema for Shipcast's tables.
  files:
    description: A folder in a volume, for models, scratch files and the report.
  runtime:
    default: 17.3.x-cpu-ml-scala2.13
  gpu_runtime:
    default: 17.3.x-gpu-ml-scala2.13
  node_type:
    description: The default is one of AWS's.
    default: m6i.2xlarge
  gpu_node_type:
    description: The default is one of AWS's.
    default: g5.2xlarge

targets:
  dev:
    mode: development
    default: true
    variables:
      schema: main.shipcast_dev
      files: /Volumes/main/shipcast_dev/files
  prod:
    mode: production
    workspace:
      root_path: /Workspace/Users/${workspace.current_user.userName}/.bundle/${bundle.name}/${bundle.target}
    variables:
      schema: main.shipcast
      files: /Volumes/main/shipcast/files
