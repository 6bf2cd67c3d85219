"""A release bundle, unpacked and used as someone with no toolchain would."""

import contextlib
import json
import subprocess
import tarfile
import tempfile
import urllib.error
import urllib.request
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

from deploy.emulated_aws import STACK, Account
from loopback import ROOT, serving


class Bundle:
    def __init__(self, folder: Path, aws: Account, gate_url: str) -> None:
        self.folder = folder
        # With this PATH there is no cargo, nor any other program.
        self.variables = aws.variables | {"PATH": str(folder / "nothing"), "TERM": "xterm"}
        self.command = [str(folder / "tidegate"), "deploy", "--stack", STACK, "--url", gate_url]

    def deploy(self, *flags: str, secrets: object = None) -> "subprocess.CompletedProcess[str]":
        given = [] if secrets is None else ["--secrets", "/dev/stdin"]
        return subprocess.run(
            [*self.command, "--json", *given, *flags],
            input=json.dumps(secrets),
            env=self.variables,
            capture_output=True,
            text=True,
            check=False,
            timeout=300,
        )

    def deployed(self, *flags: str, secrets: object = None) -> Any:
        run = self.deploy("--yes", *flags, secrets=secrets)
        if run.returncode:
            raise AssertionError(f"tidegate deploy failed:\n{run.stdout}\n{run.stderr}")
        return json.loads(run.stdout)


@contextlib.contextmanager
def unpacked(aws: Account) -> Iterator[Bundle]:
    """Needs the bundle that .ci/run packs."""
    [archive] = (ROOT / "target/ci/bundle").glob("*-x86_64.tar.gz")
    with tempfile.TemporaryDirectory() as scratch, _gateway(aws) as url:
        with tarfile.open(archive) as files:
            files.extractall(scratch, filter="data")
        yield Bundle(Path(scratch, archive.name.removesuffix(".tar.gz")), aws, url)


def _gateway(aws: Account) -> contextlib.AbstractContextManager[str]:
    """`deploy` checks the gate at once, and on ministack it has no routes until they are added."""

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            aws.add_routes()
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name: value for name, value in self.headers.items() if name != "host"}
            request = urllib.request.Request(
                aws.api_url() + self.path, body or None, headers, method=self.command
            )
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            try:
                answer = opener.open(request, timeout=30)
            except urllib.error.HTTPError as error:
                answer = error
            with answer:
                self.send_response_only(answer.status)
                for name, value in answer.headers.items():
                    if name.lower() != "transfer-encoding":
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.read())

        do_GET = do_POST

        def log_message(self, *_: object) -> None:
            pass

    return serving(Relay)
