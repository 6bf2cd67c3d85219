"""The samples in docs/frameworks.md and docs/steering.md, run as they are written."""

import json
import re
import sys

from helpers.platforms import GitHub, Linear
from helpers.rig import HERE, Rig
from helpers.scenarios.money import Budgeted
from loopback import ROOT

THINK = """
import { setTimeout as sleep } from "node:timers/promises";
import { address, mark } from "./helpers/work.js";
const think = (_, { signal }) => (mark("began"), sleep(60_000, undefined, { signal }));
"""


def sample(words, language="js"):
    names = "frameworks", "steering", "connectors"
    pages = "".join((ROOT / f"docs/{page}.md").read_text() for page in names)
    blocks = re.findall(rf"```{language}\n(.*?)```", pages, re.DOTALL)
    (code,) = (code for code in blocks if words in code)
    return code


class Stopped:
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


class Samples(Stopped, Rig):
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


class ProbotSample(Stopped, Rig):
    platform = GitHub

    def test_it_answers_a_stop_and_does_not_think_about_it(self):
        after = """
        import { Probot, Server } from "probot";
        import { settings } from "./helpers/github_app.js";
        const server = new Server({ Probot: Probot.defaults(settings()), ...address });
        await server.load(appFunction);
        await server.start();
        """
        self.stop_a_turn_of(
            sample("gateProbot(app)").replace("export default", "const appFunction =") + after
        )
        self.assertEqual(self.slack.seen[GitHub.posts_to], '{"body":"Stopped."}')


class AgentSamples(Budgeted):
    """A subclass gives `use`, which makes an app of a sample and of stand-ins for its model."""

    def test_token_counts_add_up_and_a_budget_stops_the_loop_but_not_its_answer(self):
        self.use("usage.input_tokens")
        self.start_with_plan("--event-spend 0.01")
        # Each call costs 0.0045, and the text says how many it takes.
        for number, calls in enumerate(("3", "9")):
            self.say(calls, number)
        self.await_outcomes("handled", "over-budget")
        self.assertEqual((len(self.marks("called")), len(self.posts("The answer"))), (6, 1))
        self.await_usage(0.027)

    def check_one_answer_to_both_lines(self):
        self.start_both()
        self.say("water the ferns")
        self.await_marks("began")
        self.say("and the moss")
        self.await_outcomes("handled", "batched")
        self.assertEqual(len(self.posts("heard water the ferns, and the moss")), 1)
        self.assertEqual(len(self.posts("heard")), 1)

    def test_an_agent_steers(self):
        self.use("step.text")
        self.check_one_answer_to_both_lines()

    def test_an_agent_interrupts_itself(self):
        self.use("draft")
        self.check_one_answer_to_both_lines()
        self.assertEqual(self.story(), ["began", "interrupted", "began"])

    def test_a_typed_stop_is_not_thought_about(self):
        self.use("app.message(")
        self.start_both(STOP_WORDS="stop")
        self.say("stop", event={"type": "message"})
        self.await_outcomes("handled")
        self.assertEqual((self.story(), len(self.posts("Stopped."))), ([], 1))


class AgentsInJavaScript(AgentSamples, Rig):
    def use(self, words):
        imports = """
        import { currentRun } from "tidegate";
        import { address, app, model, nextStep, think } from "./helpers/sample_parts.js";
        """
        code = imports + sample(words) + "await app.start(address);"
        self.command = "env", "-C", HERE.parent, "node", "--input-type=module", "--eval", code


class AgentsInPython(AgentSamples, Rig):
    def use(self, words):
        code = sample(words, "python")
        before = f"from sample_parts import *\napp = make_app(is_async={'async def' in code})\n"
        self.command = "env", "-C", HERE, sys.executable, "-c", f"{before}{code}serve(app)"
