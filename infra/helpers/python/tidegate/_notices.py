"""A gate with no token has the app tell a person that their request was given up.

docs/notices.md has the fields of a notice.
"""

import json
from collections.abc import Mapping
from typing import Any

from ._post import Content, logger, post

SLACK_NOTICE, LINEAR_NOTICE, GITHUB_NOTICE = "tidegate_notice", "TidegateNotice", "tidegate_notice"
TIME_TO_RESPOND = 5.0
PASSING_SLACK_ERRORS = (
    "fatal_error",
    "internal_error",
    "ratelimited",
    "request_timeout",
    "service_unavailable",
)


class NoticeNotPosted(Exception):
    """Another try may succeed."""


def is_notice(body: Mapping[str, Any]) -> bool:
    is_slacks = _slack_event(body).get("type") == SLACK_NOTICE
    return is_slacks or body.get("type") in (LINEAR_NOTICE, GITHUB_NOTICE)


def slack_apology(body: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """The notice's fields, if it is Slack's and has words to post."""
    event = _slack_event(body)
    return event if event.get("type") == SLACK_NOTICE and event.get("apology") else None


def _slack_event(body: Mapping[str, Any]) -> Mapping[str, Any]:
    event = body.get("event")
    return event if isinstance(event, Mapping) else {}


def respond(notice: Mapping[str, Any]) -> bool:
    """Post the apology to the notice's `response_url`, and give whether Slack took it."""
    message = Content.json(json.dumps({"response_type": "ephemeral", "text": notice["apology"]}))
    answer = post(notice["response_url"], message, what="a notice", within=TIME_TO_RESPOND)
    if answer is None:
        raise NoticeNotPosted("Slack could not be reached")
    if answer.status != 200:
        logger.warning("Slack refused a notice (%d)", answer.status)
    return answer.status == 200


def post_with(client: Any, notice: Mapping[str, Any]) -> Any:
    """Post the apology with a Slack client. With an async one, await what this gives."""
    message = {"channel": notice.get("channel"), "thread_ts": notice.get("thread_ts")}
    if notice.get("is_private"):
        return client.chat_postEphemeral(**message, user=notice.get("user"), text=notice["apology"])
    return client.chat_postMessage(**message, text=notice["apology"])


def is_lasting(error: Exception) -> bool:
    """Whether a client's error is one that Slack would give again. If so, it is logged."""
    response = getattr(error, "response", None)
    data = getattr(response, "data", None)
    code = data.get("error") if isinstance(data, dict) else None
    if getattr(response, "status_code", None) != 200 or code in (None, *PASSING_SLACK_ERRORS):
        return False
    logger.warning("Slack refused a notice (%s)", code)
    return True
