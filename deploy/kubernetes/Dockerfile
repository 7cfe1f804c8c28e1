# The image of every pod. Build it in the clone: docker build -f deploy/kubernetes/Dockerfile .
FROM python:3.11-slim-bookworm

# Triton needs a C compiler, and the health probes of some KubeRay releases need wget.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev wget && rm -rf /var/lib/apt/lists/*
RUN useradd --create-home --uid 1000 tolmach
WORKDIR /home/tolmach

COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY platform platform
RUN python -m pip install --quiet --no-cache-dir --constraint constraints.txt ".[pretrained]" boto3
COPY jobs jobs
COPY tuning tuning
COPY deploy deploy

USER 1000
# Without this file, the head asks three clouds' metadata addresses where it runs.
RUN echo 'provider: {type: kuberay}' >~/ray_bootstrap_config.yaml
# Without the empty address, the head still sends one report, to say that reports are off.
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL= NVIDIA_DRIVER_CAPABILITIES=compute,utility
