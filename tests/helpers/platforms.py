"""The same few deliveries on each platform. Each message is in a conversation of its number."""

import itertools
import json
import time

from clients.gated import fixture
from loopback import digest, slack_headers

SERIAL = itertools.count(1)


class Slack:
    name, headers = "slack", staticmethod(slack_headers)

    @staticmethod
    def message(text, conversation=0, **members):
        body = json.loads(fixture("slack-app-mention.json")) | members
        root, ts = f"1700000000.{conversation:06}", f"1700000001.{next(SERIAL):06}"
        body["event"] |= {"text": text, "blocks": [], "ts": ts, "thread_ts": root}
        return json.dumps(body)

    @staticmethod
    def stop():
        body = json.loads(fixture("slack-agent-session-stopped.json"))
        channel = json.loads(Slack.message(""))["event"]["channel"]
        body["event"] |= {"channel": channel, "thread_ts": "1700000000.000000"}
        return json.dumps(body)

    @staticmethod
    def unwanted():
        return [fixture("slack-team-join.json"), fixture("slack-block-actions-modal.form")]


class Linear:
    name = "linear"

    @staticmethod
    def headers(body):
        return {"Linear-Signature": digest(body)}

    @staticmethod
    def fresh(name):
        return json.loads(fixture(name)) | {"webhookTimestamp": int(time.time() * 1000)}

    @staticmethod
    def message(text, conversation=0, **members):
        body = Linear.fresh("linear-agent-prompted.json") | members
        body["agentSession"]["id"] = f"session-{conversation}"
        body["agentActivity"]["id"] = f"activity-{next(SERIAL)}"
        body["agentActivity"]["content"]["body"] = text
        return json.dumps(body)

    @staticmethod
    def stop():
        body = Linear.fresh("linear-agent-prompted-stop.json")
        body["agentSession"]["id"] = "session-0"
        return json.dumps(body)

    @staticmethod
    def unwanted():
        return [json.dumps(Linear.fresh("linear-issue-create.json"))]
