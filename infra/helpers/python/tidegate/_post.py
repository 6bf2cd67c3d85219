import http.client
import logging
import random
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message

logger = logging.getLogger("tidegate")

FIRST_PAUSE = 0.1
LONGEST_PAUSE = 5.0
LONGEST_REQUEST = 10.0


@dataclass
class Content:
    body: str = ""
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def json(cls, body: str) -> "Content":
        return cls(body, {"Content-Type": "application/json"})


@dataclass
class Answer:
    status: int
    headers: Message
    text: str
    sent_at: float


class NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would repeat the request as a GET, and take some other page's 200 for the answer."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def is_settled(status: int) -> bool:
    """Whether posting the same again would get the same answer."""
    return status == 200 or (400 <= status < 500 and status not in (408, 429))


def post(
    url: str,
    content: Content,
    *,
    what: str,
    within: float,
    each_within: float | None = None,
    is_final: Callable[[int], bool] = is_settled,
    is_needed: Callable[[], bool] = lambda: True,
) -> Answer | None:
    """Post until an answer is final. If none is in time, warn, without the URL: it is a secret."""
    give_up_at, pause = time.monotonic() + within, FIRST_PAUSE
    # By default, a request that hangs leaves time for another.
    longest = min(LONGEST_REQUEST, each_within or within / 2)
    while is_needed():
        try:
            timeout = max(FIRST_PAUSE, min(longest, give_up_at - time.monotonic()))
            answer = post_once(url, content, timeout)
            if is_final(answer.status):
                return answer
            problem = f"the answer was {answer.status}"
        except (OSError, ValueError, http.client.HTTPException) as error:
            problem = type(getattr(error, "reason", error)).__name__
        left = give_up_at - time.monotonic()
        if left <= FIRST_PAUSE:
            logger.warning("could not post %s (%s)", what, problem)
            break
        time.sleep(min(pause * random.uniform(0.5, 1), left / 2))
        pause = min(2 * pause, LONGEST_PAUSE)
    return None


def post_once(url: str, content: Content, timeout: float) -> Answer:
    headers = {"Content-Type": "text/plain; charset=utf-8"} | content.headers
    request = urllib.request.Request(url, content.body.encode(errors="replace"), headers)
    sent_at = time.monotonic()
    try:
        response = urllib.request.build_opener(NoRedirects).open(request, timeout=timeout)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        # A success may hold messages. Of anything else, only a reason is wanted.
        text = response.read(None if response.status == 200 else 200).decode(errors="replace")
        return Answer(response.status, response.headers, text, sent_at)
