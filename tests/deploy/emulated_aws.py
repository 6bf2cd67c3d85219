"""template.yaml, deployed by `sam deploy` to ministack on 127.0.0.1 with IAM enforced."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import boto3

from loopback import ROOT, eventually, free_port, is_listening

STACK = "tidegate-test"


class Account:
    def __init__(self, port: int, scratch: Path) -> None:
        self.port = port
        self.endpoint = f"http://127.0.0.1:{port}"
        self.variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(scratch),
            "TMPDIR": str(scratch),
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "SAM_CLI_TELEMETRY": "0",
        }
        self.session: Any = boto3.Session("test", "test", region_name="us-east-1")

    def client(self, service: str) -> Any:
        return self.session.client(service, endpoint_url=self.endpoint)

    def deploy(self, built_template: Path, parameters: dict[str, str]) -> None:
        self.client("s3").create_bucket(Bucket="artifacts")
        command = ["sam", "deploy", "--template-file", str(built_template), "--stack-name", STACK]
        command += ["--config-file", str(ROOT / "infra/samconfig.toml"), "--no-confirm-changeset"]
        command += ["--no-resolve-s3", "--s3-bucket", "artifacts", "--no-progressbar"]
        command += ["--parameter-overrides", *(f"{k}={v}" for k, v in parameters.items())]
        run = subprocess.run(
            command, env=self.variables, capture_output=True, text=True, check=False
        )
        if run.returncode:
            raise AssertionError(f"sam deploy failed:\n{run.stdout}\n{run.stderr}")
        self.add_routes()

    def resource(self, logical_id: str) -> str:
        listed = self.client("cloudformation").describe_stack_resources(StackName=STACK)
        ids = {it["LogicalResourceId"]: it["PhysicalResourceId"] for it in listed["StackResources"]}
        return str(ids[logical_id])

    def api_host(self) -> str:
        return f"{self.resource('Api')}.execute-api.localhost:{self.port}"

    def api_url(self) -> str:
        """The host name in the stack's output does not resolve everywhere."""
        return f"{self.endpoint}/_aws/execute-api/{self.resource('Api')}/$default"

    def add_routes(self) -> None:
        """ministack ignores the OpenAPI body that SAM makes, so the routes are made from it."""
        gateway, api = self.client("apigatewayv2"), self.resource("Api")
        described = self.client("cloudformation").get_template(
            StackName=STACK, TemplateStage="Processed"
        )
        template = described["TemplateBody"]
        template = json.loads(template) if isinstance(template, str) else template
        paths = template["Resources"]["Api"]["Properties"]["Body"]["paths"]
        wanted = {
            f"{method.upper()} {path}": operation["x-amazon-apigateway-integration"]
            for path in paths
            for method, operation in paths[path].items()
        }
        routes = {it["RouteKey"]: it["RouteId"] for it in gateway.get_routes(ApiId=api)["Items"]}
        if wanted.keys() == routes.keys():
            return
        for route in routes.values():
            gateway.delete_route(ApiId=api, RouteId=route)
        for route, integration in wanted.items():
            (name,) = re.findall(r"\$\{(\w+)\.Arn\}", json.dumps(integration))
            function = self.client("lambda").get_function_configuration(
                FunctionName=self.resource(name)
            )
            made = gateway.create_integration(
                ApiId=api,
                IntegrationType="AWS_PROXY",
                IntegrationUri=function["FunctionArn"],
                PayloadFormatVersion="2.0",
            )
            target = f"integrations/{made['IntegrationId']}"
            gateway.create_route(ApiId=api, RouteKey=route, Target=target)


@contextlib.contextmanager
def account() -> Iterator[Account]:
    with tempfile.TemporaryDirectory() as scratch, open(Path(scratch, "ministack.log"), "w") as log:
        started = Account(free_port(), Path(scratch))
        settings = {"AUTH": "true", "BIND_HOST": "127.0.0.1", "GATEWAY_PORT": str(started.port)}
        settings |= {"SFTP_ENABLED": "0", "IOT_MTLS_ENABLED": "0", "LAMBDA_EXECUTOR": "local"}
        # Left alone, the quota follows the machine's memory, and so would what doctor says.
        settings["LAMBDA_ACCOUNT_CONCURRENCY"] = "128"
        process = subprocess.Popen(
            [sys.executable, "-m", "ministack"],
            env=started.variables | settings,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            eventually("ministack listening", lambda: is_listening(started.port))
            yield started
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            # Its functions are in the process group that it was started with.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
