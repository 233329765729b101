"""Starts one Python worker for a job server, as the `boot` program in Beam's images does.

It installs the job's extra packages, from the job server alone, in a folder of its own.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import grpc
from apache_beam.portability import api
from google.protobuf import json_format


def install_packages(endpoint, artifacts, folder):
    service = api.beam_artifact_api_pb2_grpc.ArtifactRetrievalServiceStub(grpc.insecure_channel(endpoint))
    for artifact in artifacts:
        name = api.beam_runner_api_pb2.ArtifactStagingToRolePayload.FromString(artifact.role_payload).staged_name
        if name.endswith(".whl"):
            blocks = service.GetArtifact(api.beam_artifact_api_pb2.GetArtifactRequest(artifact=artifact))
            (folder / name).write_bytes(b"".join(block.data for block in blocks))
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--target", folder / "packages"]
            subprocess.run([*pip, folder / name], check=True)


def main():
    parser = argparse.ArgumentParser()
    for flag in ("home", "id", "provision_endpoint"):
        parser.add_argument(f"--{flag}")
    given, _ = parser.parse_known_args()
    given.id = given.id.strip("'")  # Prism quotes it
    folder = Path(tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=given.home))
    service = api.beam_provision_api_pb2_grpc.ProvisionServiceStub(grpc.insecure_channel(given.provision_endpoint))
    request = api.beam_provision_api_pb2.GetProvisionInfoRequest()
    info = service.GetProvisionInfo(request, metadata=[("worker_id", given.id)]).info
    install_packages(info.artifact_endpoint.url, info.dependencies, folder)
    os.chdir(folder)
    sys.path.insert(0, str(folder / "packages"))
    tempfile.tempdir = str(folder)
    os.environ.update(
        TMPDIR=str(folder),
        WORKER_ID=given.id,
        PIPELINE_OPTIONS=json_format.MessageToJson(info.pipeline_options),
        CONTROL_API_SERVICE_DESCRIPTOR=str(info.control_endpoint),
        LOGGING_API_SERVICE_DESCRIPTOR=str(info.logging_endpoint),
    )
    from apache_beam.runners.worker import sdk_worker_main

    sdk_worker_main.main([])


if __name__ == "__main__":
    main()
