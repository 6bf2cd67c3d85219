"""The platforms that have no route of their own in the template, on a second implementation of AWS."""

from typing import ClassVar

from deploy.stack import OnAStack, Target, serving_target
from helpers.platforms import GitHub
from loopback import SECRET, eventually


class OtherPlatforms(OnAStack):
    secrets: ClassVar = OnAStack.secrets | {"GITHUB_WEBHOOK_SECRET": SECRET}

    @classmethod
    def own_parameters(cls):
        target = cls.enterClassContext(serving_target())
        return {"GitHubTarget": target, "MaxDetached": "1", "BacklogShares": "off"}

    def comment(self, conversation):
        body = GitHub.message("hello", conversation)
        return self.post(body, "/github", GitHub.headers(body))[0]

    def test_the_ingress_may_count_githubs_parked_events_and_shelve_one_itself(self):
        self.assertEqual([self.comment(1), self.comment(2)], [200, 202])
        missing = f"{self.aws.endpoint}/000000000000/missing.fifo"
        with self.with_variables("Ingress", PARKED_QUEUE_URL=missing):
            self.assertEqual(self.comment(3), 202)
        self.assertEqual(self.items("parked_numbers")[0]["newest"], {"N": "2"})
        for _ in range(3):
            Target.statuses.put(200)
        eventually("three runs", lambda: self.sweep() or len(Target.attempts) == 3)
        self.come_to_rest()
