# One image for Kubeflow or Vertex tasks and for Beam workers. From the repository's root:
#   docker build -f pipelines/Dockerfile -t IMAGE .
# Debian 13, because TFX 1.21's wheels need glibc 2.39.
FROM python:3.13-slim-trixie

WORKDIR /app
COPY constraints/tfx-1.21.txt setup.py pyproject.toml README.md ./
COPY tfx_remap tfx_remap
RUN pip install --no-cache-dir uv \
 && uv pip install --system --no-cache --compile-bytecode --constraint tfx-1.21.txt '.[tfx]' kfp setuptools wheel \
 && rm -r tfx_remap build
COPY pipelines pipelines
# TensorFlow reads the second as it loads, and TFX's launcher loads it before tfx_remap can set it.
ENV PYTHONPATH=/app GCS_READ_CACHE_BLOCK_SIZE_MB=4

# Beam starts its workers through this program, whose version must be that of apache-beam in the
# constraints. A pipeline task sets its own command.
COPY --from=apache/beam_python3.13_sdk:2.79.0 /opt/apache/beam /opt/apache/beam
ENTRYPOINT ["/opt/apache/beam/boot"]
