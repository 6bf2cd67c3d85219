"""Who is told what, and what becomes of a request that reaches no listener."""

import re

from clients.gated import fixture
from helpers.platforms import Slack


class Notices:
    def await_notices(self, *outcomes):
        def ends():
            return sorted(end["result"] for end in self.logged("notice_ended"))

        self.until("the notices", lambda: len(ends()) >= len(outcomes))
        self.assertEqual(ends(), sorted(outcomes))

    def apologies(self):
        """The token with which each was posted."""
        calls = zip(self.slack.paths, self.slack.calls, strict=False)
        return [
            token
            for path, (token, _) in calls
            if re.sub(r"/\d+/", "/0/", path) == self.platform.posts_to
        ]


class OwnNotices(Notices):
    def test_an_app_that_listens_for_notices_words_its_own(self):
        self.start_both("notices")
        self.say("refuse 0")
        self.await_notices("handled")
        self.assertEqual((len(self.marks("noticed")), self.apologies()), (1, []))


class NoClient(Notices):
    def test_the_gate_hears_that_nobody_could_be_told(self):
        self.start_both()
        self.say("refuse 0")
        self.until("the gate's warning", lambda: self.logged("not_told"))
        self.assertEqual((self.story(), self.apologies()), (["began"], []))


class Apologies(Notices):
    def test_a_person_whose_request_is_given_up_is_told_with_their_installations_token(self):
        # Neither a filter of unknown events, nor a listener for every event, tells anybody.
        self.start_both("filter", "catch-all")
        for number, installation in enumerate(("TFERN", "TMOSS")):
            self.say("refuse 0", number, installation=installation)
        self.await_notices("handled", "handled")
        fern, moss = map(self.platform.authorization, ("TFERN", "TMOSS"))
        self.assertCountEqual(self.apologies(), [fern, moss])
        self.assertEqual(self.posts(self.platform.second_conversation), [moss])
        self.assertEqual((self.logged("not_told"), self.story()), ([], ["began"] * 2))

    def test_an_apology_that_is_refused_is_tried_again_only_if_that_can_help(self):
        self.start_app("catch-all")
        refusals = {
            "passing": self.platform.passing_refusal,
            "lasting": self.platform.lasting_refusal,
        }
        for (name, refusal), end in zip(refusals.items(), ("retry", "unhandled"), strict=True):
            self.slack.statuses[self.platform.posts_to] = [refusal]
            self.deliver(self.platform.notice(self.grant(name)))
            self.await_callbacks(name, "alive", end)
        self.assertEqual(len(self.posts("Sorry")), 2)


class NoListener:
    def test_an_event_that_no_listener_takes_is_unhandled(self):
        self.start_both()
        for body in self.platform.unwanted():
            self.deliver(body)
        self.await_outcomes(*["unhandled"] * len(self.platform.unwanted()))
        self.assertEqual(self.logged("run_failed"), [])


class TokenStores:
    def test_an_apology_whose_token_is_missing_is_tried_again(self):
        self.start_app()
        for name, end in (("first", "retry"), ("second", "done")):
            self.deliver(self.platform.notice(self.grant(name), installation="TONCE"))
            self.await_callbacks(name, "alive", end)
        self.assertEqual(len(self.posts("Sorry")), 1)

    def test_a_token_that_is_missing_once_costs_one_attempt(self):
        self.start_both(RETRY_BACKOFF="1s")
        self.say("work 0", installation="TONCE")
        self.await_outcomes("handled")
        self.assertEqual([start.attempt for start in self.marks("began")], [2])
        error = self.logged("run_failed")[0]["error"]
        self.assertRegex(error, "NoTokenForInstallation|AuthorizationError")

    def test_a_stop_that_comes_while_the_token_is_looked_for_cancels_the_run(self):
        self.start_both()
        self.say("work 10", installation="TSLOW")
        self.await_marks("authorizing")
        self.deliver(self.platform.stop("TSLOW"))
        self.until("the run's end", lambda: "cancelled" in self.outcomes())
        self.assertIn(self.story(), self.stories_of_a_stop_during_a_lookup)

    stories_of_a_stop_during_a_lookup = ([],)


class OnSlack:
    def command_form(self, **fields):
        return Slack.command(response_url=f"{self.slack_url}/response", **fields)

    def test_a_modal_that_acks_and_then_works_closes_at_once_and_works_once(self):
        self.start_both()
        self.assertEqual(self.send(fixture("slack-view-submission.form")), (200, ""))
        self.assertNotIn("ended", self.story())
        self.await_marks("ended")
        self.assertEqual(self.story(), ["began", "ended"])

    def test_an_acks_text_comes_before_the_answer(self):
        self.start_both()
        for number in range(1, 6):
            self.assertEqual(self.send(self.command_form()), (200, ""))
            self.await_outcomes(*["handled"] * number)
        said = re.findall("Working on it|The answer", " ".join(self.slack.bodies))
        self.assertEqual(said, ["Working on it", "The answer"] * 5)

    def test_an_apology_goes_where_the_notice_says(self):
        self.start_app()
        self.deliver(Slack.notice(self.grant("private"), is_private=True))
        self.deliver(Slack.notice(self.grant("command"), response_url=f"{self.slack_url}/response"))
        for name in ("private", "command"):
            self.await_callbacks(name, "alive", "done")
        self.assertRegex(self.slack.seen["/api/chat.postEphemeral"], "U0MIRA0001")
        self.assertEqual(
            (len(self.posts("Sorry")), "Sorry" in self.slack.seen["/response"]), (2, True)
        )


class OnBolt(OnSlack, Notices):
    def responses(self):
        return [
            body for path, body in zip(self.slack.paths, self.slack.bodies) if path == "/response"
        ]

    def test_an_acks_text_is_posted_once_however_often_the_command_runs(self):
        self.start_both()
        self.deliver(self.command_form(text="postpone"))
        self.await_outcomes("handled", seconds=40)
        said = re.findall("Working on it|The answer", " ".join(self.responses()))
        self.assertEqual(said, ["Working on it", "The answer"])

    def test_an_acks_text_is_not_lost_when_the_first_run_fails_before_it(self):
        self.start_both(RETRY_BACKOFF="1s")
        self.deliver(self.command_form(team_id="TONCE"))
        self.await_outcomes("handled")
        said = re.findall("Working on it|The answer", " ".join(self.responses()))
        self.assertEqual(said, ["Working on it", "The answer"])

    def test_a_middleware_that_turns_a_request_away_gets_it_once_and_nobody_apologizes(self):
        self.start_both()
        self.say("work 0", event={"user": "USTRANGER"})
        self.deliver(self.command_form(user_id="USTRANGER"))
        self.deliver(self.command_form(command="/admin"))
        self.await_outcomes(*["handled"] * 3)
        self.assertEqual((len(self.marks("filtered")), self.story(), self.apologies()), (3, [], []))
        (response,) = self.responses()
        self.assertIn("Members only", response)

    def test_a_strangers_words_do_not_run_in_a_members_burst(self):
        self.start_both(STRATEGY="burst", DEBOUNCE_INTERVAL="1s")
        self.say("work 0 as a member")
        self.say("work 0 as a stranger", event={"user": "USTRANGER"})
        self.await_outcomes("handled", "handled")
        self.assertEqual([start.text for start in self.marks("began")], ["work 0 as a member"])
        self.assertEqual(len(self.marks("filtered")), 1)

    def test_a_permanent_failure_in_authorize_is_honoured(self):
        self.start_both()
        self.say("work 0", installation="TBANNED")
        self.await_outcomes("dead-lettered")
        (letter,) = self.logged("dead_letter")
        self.assertEqual((letter["reason"], letter["attempts"]), ("permanent_failure", 1))

    def test_a_person_is_told_if_a_filter_keeps_the_notice_from_the_apps_listener(self):
        self.start_both("notices", "filter")
        self.say("refuse 0")
        self.await_notices("handled")
        self.assertEqual((self.marks("noticed"), len(self.apologies())), ([], 1))


class OnBoltForPython(OnBolt):
    def test_a_command_with_no_token_asks_once_for_a_reinstall(self):
        self.start_both(RETRY_BACKOFF="1s")
        self.deliver(self.command_form(team_id="TNONE"))
        self.await_outcomes("dead-lettered")
        self.assertEqual(self.logged("dead_letter")[0]["attempts"], 3)
        self.assertEqual(sum("reinstall" in response for response in self.responses()), 1)
