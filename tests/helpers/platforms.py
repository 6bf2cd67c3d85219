"""The same few deliveries on each platform. Each message is in a conversation of its number."""

import itertools
import json
import time
import urllib.parse
import uuid

from clients.gated import fixture
from loopback import digest, slack_headers

SERIAL = itertools.count(1)
INSTALLATION = "T0HERON001"


class Platform:
    app_path = "/slack/events"
    # A full gate's answer, and whether it keeps the event all the same.
    busy, parks = 503, False

    @staticmethod
    def settings():
        """What the gate needs for this platform to have stops and notices."""
        return {}

    @staticmethod
    def tenant(installation):
        return installation

    @staticmethod
    def authorization(installation):
        return f"Bearer xoxb-{installation}"

    @staticmethod
    def answers():
        """What its API says besides success, by path."""
        return {}


class Slack(Platform):
    name, headers = "slack", staticmethod(slack_headers)
    second_conversation = "1700000000.000001"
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


class Linear(Platform):
    name, second_conversation = "linear", "session-1"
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


class GitHub(Platform):
    name, app_path, second_conversation = "github", "/api/github/webhooks", "/issues/1/"
    busy, parks = 202, True
    posts_to = "/api/v3/repos/heron/garden/issues/0/comments"
    lasting_refusal = 403, '{"message": "Resource not accessible by integration"}'
    passing_refusal = 502, '{"message": "Server Error"}'

    @staticmethod
    def settings():
        return {"STOP_WORDS": "stop", "GITHUB_APP_SLUG": "kettle"}

    @staticmethod
    def tenant(installation):
        return int(installation, 36)

    @staticmethod
    def authorization(installation):
        return f"token xoxb-{installation}"

    @staticmethod
    def answers():
        def token(name):
            return 201, json.dumps({"token": f"xoxb-{name}", "expires_at": "2100-01-01T00:00:00Z"})

        path = "/api/v3/app/installations/{}/access_tokens"
        names = INSTALLATION, "TFERN", "TMOSS"
        return {path.format(GitHub.tenant(name)): [token(name)] for name in names}

    @staticmethod
    def headers(body, kind=None):
        types = {
            "tidegate_notice": '"apology"',
            "issue_comment": '"comment"',
            "star": '"starred_at"',
        }
        kind = kind or next((kind for kind, sign in types.items() if sign in body), "installation")
        signature = f"sha256={digest(body)}"
        return {
            "X-GitHub-Event": kind,
            "X-GitHub-Delivery": str(uuid.uuid4()),
            "X-Hub-Signature-256": signature,
        }

    @staticmethod
    def body(installation=INSTALLATION, **members):
        repository = {
            "id": 40,
            "name": "garden",
            "full_name": "heron/garden",
            "owner": {"login": "heron"},
        }
        sender = {"id": 5, "login": "mira", "type": "User"}
        whose = {
            "installation": {"id": GitHub.tenant(installation)},
            "repository": repository,
            "sender": sender,
        }
        return whose | members

    @staticmethod
    def message(text, conversation=0, installation=INSTALLATION, **members):
        written = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        comment = {"id": next(SERIAL), "body": f"@kettle {text}", "created_at": written}
        fields = {"action": "created", "issue": {"number": conversation}, "comment": comment}
        return json.dumps(GitHub.body(installation, **fields | members))

    @staticmethod
    def stop(installation=INSTALLATION, conversation=0, **members):
        return GitHub.message("stop", conversation, installation, **members)

    @staticmethod
    def uninstall():
        body = GitHub.body(action="deleted")
        body["installation"]["account"] = {"login": "heron"}
        return json.dumps(body)

    @staticmethod
    def notice(grant, **whose):
        fields = {"type": "tidegate_notice", "action": "failed", "apology": "Sorry"}
        reply_path = GitHub.posts_to.removeprefix("/api/v3")
        return GitHub.message("", tidegate=grant, reply_path=reply_path, **fields, **whose)

    @staticmethod
    def unwanted():
        return [json.dumps(GitHub.body(action="created", starred_at=None))]
