"""What the SAM CLI itself makes of infra/samconfig.toml."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from loopback import ROOT

# A function with nothing to compile. SAM names its architecture as it builds it.
TEMPLATE = """
Transform: AWS::Serverless-2016-10-31
Parameters:
  Architecture: {Type: String, Default: x86_64}
  SlackEvents: {Type: String, Default: ""}
Resources:
  Worker:
    Type: AWS::Serverless::Function
    Properties:
      {Runtime: python3.11, Handler: a.b, CodeUri: code, Architectures: [!Ref Architecture]}
"""


class ConfigFile(unittest.TestCase):
    def test_the_documented_build_sees_the_architecture_and_values_keep_their_spaces(self):
        scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (scratch / "code").mkdir()
        (scratch / "template.yaml").write_text(TEMPLATE)
        config = (ROOT / "infra/samconfig.toml").read_text()
        edited = 'SlackEvents = "app_mention, message"\nArchitecture ='
        (scratch / "config.toml").write_text(config.replace("# Architecture =", edited))
        variables = {"PATH": os.environ["PATH"], "HOME": str(scratch), "COLUMNS": "500"}
        variables |= {"SAM_CLI_TELEMETRY": "0", "AWS_EC2_METADATA_DISABLED": "true"}
        run = subprocess.run(
            ["sam", "build", "--debug", "--config-file", str(scratch / "config.toml")],
            cwd=scratch,
            env=variables,
            capture_output=True,
            text=True,
            check=True,
        )
        self.assertIn("architecture: arm64", run.stderr)
        self.assertIn("'SlackEvents': 'app_mention, message'", run.stderr)
