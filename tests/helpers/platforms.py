"""The same few deliveries on each platform. Each message is in a conversation of its number."""

import itertools
import json
import time
import urllib.parse

from clients.gated import fixture
from loopback import digest, slack_headers

SERIAL = itertools.count(1)
INSTALLATION = "T0HERON001"


class Slack:
    name, headers = "slack", staticmethod(slack_headers)
    # Where an apology is posted, and an answer to it that another try would get too.
    posts_to = "/api/chat.postMessage"
    lasting_refusal = 200, '{"ok": false, "error": "channel_not_found"}'
    passing_refusal = 200, '{"ok": false, "error": "internal_error"}'

    @staticmethod
    def body(name, installation):
        return json.loads(fixture(name).replace(INSTALLATION, installation))

    @staticmethod
    def message(text, conversation=0, installation=INSTALLATION, event=None, **members):
        body = Slack.body("slack-app-mention.json", installation) | members
        root, ts = f"1700000000.{conversation:06}", f"1700000001.{next(SERIAL):06}"
        body["event"] |= {"text": text, "blocks": [], "ts": ts, "thread_ts": root} | (event or {})
        return json.dumps(body)

    @staticmethod
    def stop(installation=INSTALLATION, conversation=0, **members):
        body = Slack.body("slack-agent-session-stopped.json", installation) | members
        channel = json.loads(Slack.message(""))["event"]["channel"]
        body["event"] |= {"channel": channel, "thread_ts": f"1700000000.{conversation:06}"}
        return json.dumps(body)

    @staticmethod
    def reaction(name):
        body = Slack.body("slack-reaction-added.json", INSTALLATION)
        body["event"]["reaction"], body["event"]["item"]["ts"] = name, "1700000000.000000"
        return json.dumps(body)

    @staticmethod
    def uninstall():
        return fixture("slack-app-uninstalled.json")

    @staticmethod
    def notice(grant, installation=INSTALLATION, **fields):
        notice = {"type": "tidegate_notice", "notice": "failed", "apology": "Sorry"} | fields
        return Slack.message("", event=notice, tidegate=grant, installation=installation)

    @staticmethod
    def command(**fields):
        form = dict(urllib.parse.parse_qsl(fixture("slack-command.form")))
        return urllib.parse.urlencode(form | {"trigger_id": next(SERIAL)} | fields)

    @staticmethod
    def unwanted():
        chatter = Slack.message("not for the bot", event={"type": "message"})
        return [fixture("slack-team-join.json"), fixture("slack-block-actions-modal.form"), chatter]


class Linear:
    name = "linear"
    posts_to = "/api/graphql"
    lasting_refusal = 400, '{"errors": [{"message": "no", "extensions": {"type": "forbidden"}}]}'
    passing_refusal = 400, '{"errors": [{"message": "no", "extensions": {"type": "ratelimited"}}]}'

    @staticmethod
    def headers(body):
        return {"Linear-Signature": digest(body)}

    @staticmethod
    def body(name, installation=INSTALLATION):
        fresh = {"webhookTimestamp": int(time.time() * 1000), "organizationId": installation}
        return json.loads(fixture(name)) | fresh

    @staticmethod
    def message(text, conversation=0, installation=INSTALLATION, **members):
        body = Linear.body("linear-agent-prompted.json", installation) | members
        body["agentSession"]["id"] = f"session-{conversation}"
        body["agentActivity"]["id"] = f"activity-{next(SERIAL)}"
        body["agentActivity"]["content"]["body"] = text
        return json.dumps(body)

    @staticmethod
    def stop(installation=INSTALLATION, conversation=0, **members):
        body = Linear.body("linear-agent-prompted-stop.json", installation) | members
        body["agentSession"]["id"] = f"session-{conversation}"
        return json.dumps(body)

    @staticmethod
    def uninstall():
        revoked = Linear.body("linear-oauth-app-revoked.json")
        return json.dumps(revoked | {"createdAt": "2026-09-21T14:15:00.000Z"})

    @staticmethod
    def notice(grant, **whose):
        fields = {"type": "TidegateNotice", "notice": "failed", "apology": "Sorry"}
        return Linear.message("", tidegate=grant, **fields, **whose)

    @staticmethod
    def unwanted():
        return [json.dumps(Linear.body("linear-issue-create.json"))]
