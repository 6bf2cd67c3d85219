import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ._spend import budget_in


@dataclass(frozen=True)
class Grant:
    """The `tidegate` member of a body, by which a gate hands the app a run.

    Anyone can write one, so its URL must not be called until the request's signature has been
    checked. docs/callbacks.md has its fields. Earlier gates send none after `conversation`.
    """

    url: str = field(repr=False)
    is_offer: bool
    lease_seconds: float
    timeout_seconds: float
    is_stop: bool
    conversation: str | None
    was_acknowledged: bool
    id: str | None
    attempt: int
    tenant: str | None
    person: str | None
    plan: str | None
    checkpoint: Any = field(repr=False)
    budget_left: float | None

    @classmethod
    def of(cls, body: Mapping[str, Any]) -> "Grant | None":
        """None if no gate is waiting to hear about this body."""
        try:
            member = body["tidegate"]
            member = json.loads(member) if isinstance(member, str) else member
            return cls(
                url=str(member.get("callback") or member["offer"]),
                is_offer=not member.get("callback"),
                lease_seconds=float(member["lease_seconds"]),
                timeout_seconds=float(member["timeout_seconds"]),
                is_stop=bool(member.get("is_stop")),
                conversation=member.get("conversation"),
                was_acknowledged=bool(member.get("was_acknowledged", member.get("is_retry"))),
                id=member.get("id"),
                attempt=int(member.get("attempt", 1)),
                tenant=member.get("tenant"),
                person=member.get("person"),
                plan=member.get("plan"),
                checkpoint=member.get("checkpoint"),
                budget_left=budget_in(member.get("budget_left")),
            )
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
            return None

    def may_stop(self, other: "Grant") -> bool:
        """A stop can cover a whole installation. With earlier gates it covers one conversation."""
        if self.tenant is None:
            return self.is_stop and self.conversation == other.conversation
        return self.is_stop and self.tenant == other.tenant
