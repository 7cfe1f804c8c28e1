# An autoscaling cluster on AWS, as docs/cloud.md describes it. Create the stack of deploy/aws/stack.yaml, put your bucket
# in place of YOUR_BUCKET below, and run `ray up ray_cluster.yaml` in this folder.
cluster_name: tolmach  # the head's role may end only machines with this tag
auth_mode: token
max_workers: 6
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a  # one, because gradients that cross zones are billed by the gigabyte
  cache_stopped_nodes: false  # a stopped machine's disk is still billed

auth:
  ssh_user: ubuntu

# Every node type needs a launch template, which gives it its image, role and security group. For one without,
# Ray makes a security group that opens SSH to the world.
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # the driver and MLflow run here, and no work
    node_config:
      InstanceType: r7i.2xlarge
      LaunchTemplate: {LaunchTemplateName: tolmach-head, Version: $Latest}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 250, VolumeType: gp3, Throughput: 500, Encrypted: true, DeleteOnTermination: true}
  cpu:
    min_workers: 0
    max_workers: 4
    resources: {}  # Ray reads them from the instance type
    node_config:
      InstanceType: m7i.4xlarge
      LaunchTemplate: {LaunchTemplateName: tolmach-worker, Version: $Latest}
      BlockDeviceMappings: *disk
  gpu:
    min_workers: 0
    max_workers: 2  # few large nodes, because every step sends all gradients between them
    resources: {}
    node_config:
      InstanceType: g6e.12xlarge
      InstanceMarketOptions: {MarketType: spot}
      LaunchTemplate: {LaunchTemplateName: tolmach-worker, Version: $Latest}
      BlockDeviceMappings: *disk

# Named one by one: Ray reads every file under a mount, even an excluded one, and the clone holds .venv and runs.
file_mounts:
  ~/tolmach/platform: platform
  ~/tolmach/deploy: deploy
  ~/tolmach/pyproject.toml: pyproject.toml
  ~/tolmach/constraints.txt: constraints.txt
  ~/tolmach/README.md: README.md
  ~/tolmach/LICENSE: LICENSE
rsync_exclude: [__pycache__]

initialization_commands:
  # Triton compiles against Python's headers. A new machine's own updates hold apt's lock for a while.
  - >-
    for attempt in $(seq 40); do
    sudo apt-get update -qq &&
    sudo DEBIAN_FRONTEND=noninteractive apt-get install -y -qq gcc python3-dev python3-venv && exit;
    sleep 15; done; exit 1

setup_commands:
  - python3 -m venv ~/venv
  - cd ~/tolmach && ~/venv/bin/python -m pip install --quiet --no-cache-dir --constraint constraints.txt ".[pretrained]" boto3
  - grep -qs environment.sh ~/.bashrc || echo '. ~/tolmach/deploy/aws/environment.sh' >>~/.bashrc
head_setup_commands: []  # else Ray adds an unpinned install of its own

head_start_ray_commands:
  - bash ~/tolmach/deploy/aws/start_mlflow.sh s3://YOUR_BUCKET/mlflow
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --dashboard-host=0.0.0.0 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
