"""Every body that Octokit publishes as an example, through the gate to a real Probot app."""

import json

from helpers.platforms import GitHub
from helpers.rig import HERE, Rig, node

EXAMPLES = HERE.parent / "node_modules/@octokit/webhooks-examples/api.github.com/index.json"


class EveryExample(Rig):
    command, platform = node("probot_app.js", "shows"), GitHub

    def send_each(self, examples):
        """Gives the type of each by its GUID."""
        sent = {}
        for kind, body in examples:
            headers = GitHub.headers(body, kind)
            self.assertEqual(self.send(body, headers)[0], 200, kind)
            sent[headers["X-GitHub-Delivery"]] = kind
        return sent

    def test_it_arrives_with_its_type_and_a_good_signature(self):
        self.start_both()
        listed = json.loads(EXAMPLES.read_text())
        examples = [(kind["name"], it) for kind in listed for it in kind["examples"]]
        self.assertEqual(len(examples), 329)
        # Five are there twice, and would be duplicates. Spaces make each a body of its own.
        bodies = [(kind, json.dumps(it) + " " * place) for place, (kind, it) in enumerate(examples)]

        def cancels_others(example):
            return json.loads(example[1]).get("action") in ("deleted", "suspend")

        sent = self.send_each(it for it in bodies if not cancels_others(it))
        self.await_outcomes(*["handled"] * len(sent), seconds=240)
        for example in filter(cancels_others, bodies):
            sent |= self.send_each([example])
            self.await_outcomes(*["handled"] * len(sent))
        self.assertEqual({got.id: got.name for got in self.marks("got")}, sent)
        self.assertEqual((len(sent), self.logged("run_failed")), (329, []))
