"""The samples in docs/frameworks.md that deal with a stop, run as they are written."""

import json
import re

from helpers.platforms import Linear
from helpers.rig import HERE, Rig
from loopback import ROOT

THINK = """
import { setTimeout as sleep } from "node:timers/promises";
import { address, mark } from "./helpers/work.js";
const think = (_, { signal }) => (mark("began"), sleep(60_000, undefined, { signal }));
"""


def sample(words):
    page = (ROOT / "docs/frameworks.md").read_text()
    (code,) = (code for code in re.findall(r"```js\n(.*?)```", page, re.DOTALL) if words in code)
    return code


class Samples(Rig):
    def stop_a_turn_of(self, code):
        # Imports are looked for from the working folder.
        code = THINK + code
        self.command = "env", "-C", HERE.parent, "node", "--input-type=module", "--eval", code
        self.start_both()
        self.say("a question")
        self.await_marks("began")
        self.deliver(self.platform.stop())
        self.await_outcomes("cancelled", "handled")
        self.assertEqual(self.story(), ["began"])

    def test_bolts_leaves_slacks_session_active(self):
        before = """
        import { App } from "@slack/bolt";
        import { currentRun, gateBolt } from "tidegate";
        const { SLACK_SIGNING_SECRET: signingSecret, SLACK_API_URL: slackApiUrl } = process.env;
        const app = gateBolt(new App({ token: "xoxb", signingSecret, clientOptions: { slackApiUrl } }));
        """
        self.stop_a_turn_of(before + sample("setStatus") + "await app.start(address);")
        statuses = re.findall(r"status=(\w+)", " ".join(self.slack.bodies))
        self.assertEqual(statuses, ["processing", "active", "active"])

    def test_linears_answers_a_stop_and_does_not_think_about_it(self):
        self.platform = Linear
        before = """
        import { createServer } from "node:http";
        import { LinearClient } from "@linear/sdk";
        const { LINEAR_WEBHOOK_SECRET: secret, SLACK_API_URL: apiUrl } = process.env;
        const clientFor = () => new LinearClient({ accessToken: "token", apiUrl });
        """
        self.stop_a_turn_of(
            before + sample("gateLinear(") + "createServer(handler).listen(address);"
        )
        (activity,) = (json.loads(body)["variables"]["input"] for body in self.slack.bodies)
        self.assertEqual(activity["content"], {"type": "response", "body": "Stopped."})
