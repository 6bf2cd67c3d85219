"""The reference libraries sign what the gate verifies, and verify what the gate signs."""

import base64
import json
import re
from datetime import UTC, datetime, timedelta

from standardwebhooks import Webhook

from clients.gated import HERE, TOKEN, Gated
from loopback import ROOT, eventually, free_port, post

SECRET, OLD, OTHER = (f"whsec_{base64.b64encode(it * 32).decode()}" for it in (b"\xfb", b"o", b"x"))
BODY = json.dumps(
    {"type": "order.created", "data": {"org": "heron", "text": "🌿"}}, ensure_ascii=False
)


def signed(name, secrets=(SECRET,), prefix="webhook", minutes_ago=0):
    sent = datetime.now(UTC) - timedelta(minutes=minutes_ago)
    signatures = " ".join(Webhook(secret).sign(name, sent, BODY) for secret in secrets)
    values = {
        "id": name,
        "timestamp": str(int(sent.timestamp())),
        "signature": f"v1a,AAAA {signatures}",
    }
    return {f"{prefix}-{header}": value for header, value in values.items()}


class StandardWebhooks(Gated):
    def start(self, command=("node", HERE / "webhook_app.js"), through_a_connector=False):
        self.variables |= {"WEBHOOK_SECRET": SECRET, "SLACK_SIGNING_SECRET": ""}
        app = self.serve(command, free_port())
        target = {
            "WEBHOOK_TARGET": "connect" if through_a_connector else app,
            "CONNECT_TOKEN": TOKEN,
        }
        gate = self.gate(WEBHOOK_SECRET=f"{SECRET},{OLD}", WEBHOOK_TENANT="/data/org", **target)
        if through_a_connector:
            self.connect(gate, app, platform="webhook")
        self.url = f"{gate}/webhook"

    def verified(self):
        return sorted(re.findall("^verified (.*)", self.log.read_text(), re.MULTILINE))

    def check_both_directions(self):
        for headers in (
            signed("a"),
            signed("b.1", (OTHER, OLD), minutes_ago=4),
            signed("c", prefix="svix"),
        ):
            self.assertEqual(post(self.url, BODY, headers), (200, ""))
        self.await_outcome("handled", 3)
        self.assertEqual(
            self.verified(), [f"{name} webhook:heron 🌿" for name in ("a", "b.1", "c")]
        )

    def test_either_set_of_names_and_any_of_the_signatures_will_do(self):
        self.start()
        self.check_both_directions()

    def test_it_is_the_same_behind_a_connector(self):
        self.start(through_a_connector=True)
        self.check_both_directions()

    def test_what_is_forged_stale_or_renamed_is_refused(self):
        self.start()
        renamed = signed("a") | {"webhook-id": "b"}
        for headers in (
            signed("a", (OTHER,)),
            signed("a", minutes_ago=6),
            signed("a", minutes_ago=-6),
            renamed,
            {},
        ):
            self.assertEqual(post(self.url, BODY, headers)[0], 401)
        self.assertEqual(post(self.url, BODY + " ", signed("a"))[0], 401)

    def test_doctor_runs_nothing_and_a_sample_has_its_tenant_where_the_gate_looks(self):
        self.start()
        is_well, report = self.tidegate("doctor")
        results = {it["check"]: it["result"] for it in report["checks"]}
        self.assertEqual((is_well, results["webhook handshake"], self.verified()), (True, "ok", []))
        is_sent, answer = self.tidegate("send webhook-event --tenant fern")
        self.await_outcome("handled")
        name, tenant, _ = self.verified()[0].split()
        self.assertEqual((is_sent, tenant), (True, "webhook:fern"))
        self.assertEqual(
            self.tidegate(f"explain {name}")[1]["records"][0]["event"], answer["event"]
        )

    def test_the_docs_sample_reports_back(self):
        (code,) = re.findall("```js\n(.*?)```", (ROOT / "docs/webhooks.md").read_text(), re.DOTALL)
        code += "function handle(event) { console.log(`verified ${event.type}`); }"
        self.start(("env", "-C", HERE.parent, "node", "--input-type=module", "--eval", code))
        self.assertEqual(post(self.url, BODY, signed("a")), (200, ""))
        eventually("its report", lambda: self.logged("run_started") and self.logged("ended"))
        self.assertEqual(
            (self.verified(), self.logged("ended")[0]["outcome"]), (["order.created"], "handled")
        )
