"""How a person reaches a run that is under way."""

import json

from helpers.platforms import Slack


class Steering:
    def taken(self):
        return [text for mark in self.marks("took") for text in mark.texts]

    def test_messages_that_a_run_takes_get_no_run_of_their_own(self):
        self.start_both()
        self.say("steer 2")
        self.await_marks("began")
        self.say("work 0 first 🌿")
        self.until("the first", self.taken)
        self.say("work 0 second")
        self.await_outcomes("handled", "batched", "batched")
        self.assertEqual(self.taken(), ["work 0 first 🌿", "work 0 second"])
        self.assertEqual(self.story(), ["began", "ended"])

    def test_messages_that_a_failed_run_took_are_given_to_its_next(self):
        self.start_both()
        self.say("steer 1 and fail once")
        self.say("work 0")
        self.await_outcomes("handled", "batched")
        self.assertEqual((self.taken(), self.story()), (["work 0"] * 2, ["began"] * 2 + ["ended"]))


class MessageCounts:
    def waiting(self, *texts):
        bodies = [json.loads(self.platform.message(text)) for text in texts]
        return 200, json.dumps({"messages": bodies})

    def test_each_message_is_handed_over_once_whatever_the_gate_answers(self):
        self.start_app()
        answers = [self.waiting("a", "b"), self.waiting("a"), 404, (200, "<html>")]
        gate = self.say_as_a_gate("take 5", {"messages": [*answers, self.waiting("a", "b", "c")]})
        self.await_end(gate)
        self.assertEqual(
            [mark.texts for mark in self.marks("took")], [["a", "b"], [], [], [], ["c"]]
        )
        self.assertEqual(gate.sent("X-Tidegate-Messages")[-1], ("done", "3"))

    def test_a_message_that_the_app_did_not_wait_for_is_not_counted(self):
        self.start_app()
        # The pause before the second try lets the handler return first.
        gate = self.say_as_a_gate("forget 0", {"messages": [503, self.waiting("a")]})
        self.await_end(gate)
        self.await_marks("took")
        (took,) = self.marks("took")
        self.assertEqual(int(gate.sent("X-Tidegate-Messages")[-1][1] or 0), len(took.texts))


class StopWords:
    def test_a_typed_stop_ends_the_turn_and_its_listener_can_tell_it_from_a_prompt(self):
        self.start_both(STOP_WORDS="stop,!stop,:octagonal_sign:")
        self.say("work 60")
        self.await_marks("began")
        self.say("!stop")
        self.await_outcomes("cancelled", "handled")
        self.assertEqual((self.story(), len(self.marks("told_to_stop"))), (["began", "stopped"], 1))


class StopReactions:
    def test_a_reaction_that_is_a_stop_ends_the_turn(self):
        self.start_both(STOP_WORDS="stop,!stop,:octagonal_sign:")
        self.say("work 60")
        self.await_marks("began")
        self.deliver(Slack.reaction("octagonal_sign"))
        self.until("two ends", lambda: len(self.outcomes()) == 2)
        self.assertEqual((self.story(), self.outcomes()[0]), (["began", "stopped"], "cancelled"))
