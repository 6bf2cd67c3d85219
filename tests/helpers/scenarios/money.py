"""What runs cost, and what happens when a budget is gone."""

import json
import urllib.request
from http.server import BaseHTTPRequestHandler

from helpers.platforms import Linear, Slack
from helpers.scenarios.people import Notices
from loopback import serving


def budget_probe(budgets):
    """An app that notes what each run is told is left: by its request, and then by a heartbeat."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    class Probe(BaseHTTPRequestHandler):
        def do_POST(self):
            grant = json.loads(self.rfile.read(int(self.headers["content-length"])))["tidegate"]
            with direct.open(f"{grant['offer']}/alive", b"") as answer:
                budgets.append((grant["budget_left"], answer.headers["X-Tidegate-Budget-Left"]))
            direct.open(f"{grant['offer']}/done", b"").close()
            self.send_response_only(200)
            self.end_headers()

    return Probe


class Budgeted(Notices):
    def start_with_plan(self, caps):
        """A plan takes a few seconds to apply. Events of the other platform show when it has."""
        other, budgets = Linear if self.platform is Slack else Slack, []
        probe = self.enterContext(serving(budget_probe(budgets)))
        self.start_both(**{f"{other.name.upper()}_TARGET": probe})
        self.assertTrue(self.tidegate(f"plan set default {caps}")[0])

        def applies():
            count, body = len(budgets) + 1, other.message("probe")
            self.send(body, other.headers(body), self.url.replace(self.platform.name, other.name))
            self.await_outcomes(*["handled"] * count)
            return None not in budgets[-1]

        self.until("the plan", applies)
        self.log.write_text("")

    def await_usage(self, cost):
        def costs():
            return [row["cost"] for row in self.tidegate("usage")[1]["rows"] if row["cost"]]

        self.until(f"a cost of {cost}", lambda: costs() == [cost])


class Spending(Budgeted):
    def test_a_loop_makes_no_call_after_the_one_that_used_up_its_budget(self):
        self.start_with_plan("--event-spend 1")
        self.say("spend 0.3")
        self.await_outcomes("over-budget")
        self.assertEqual([call.left for call in self.marks("called")], [1, 0.7, 0.4, 0.1])
        self.assertEqual(self.story(), ["began", "over_budget"])
        self.await_usage(1.2)

    def test_a_turn_that_answers_and_then_passes_its_budget_is_handled(self):
        self.start_with_plan("--spend 1/month")
        self.say("bill 1.5")
        self.await_outcomes("handled")
        self.await_usage(1.5)
        self.say("work 0")
        self.await_outcomes("handled", "over-budget")
        self.assertEqual(self.story(), ["began", "ended"])

    def test_a_run_that_fails_or_that_an_operator_cancels_costs_too(self):
        self.start_both(NOTICES="off")
        self.say("costing 0.25 refuse 0")
        self.say("costing 0.5 work 60")
        start = self.await_marks("began", 2)[1]
        self.assertTrue(self.tidegate(f"cancel {start.id} --yes")[0])
        # Any stop has the tenant's runs send a heartbeat, which would otherwise take 20 s.
        self.deliver(self.platform.stop(conversation=1))
        self.until("its end", lambda: "cancelled" in self.outcomes())
        self.assertEqual(self.story(), ["began", "began", "stopped"])
        self.await_usage(0.75)


class CostReports:
    def test_small_costs_add_up_exactly_and_an_unfit_one_is_never_sent(self):
        self.start_app()
        gate = self.say_as_a_gate("dribble 0")
        self.await_end(gate)
        self.assertEqual(
            gate.sent("X-Tidegate-Cost"), [("alive", None), ("done", "9000001.001000")]
        )
        errors = [mark.error for mark in self.marks("uncounted")]
        self.assertEqual(len(errors), 6)
        for error in errors:
            self.assertRegex(error, "^(Type|Range|Value)Error: a (run's )?cost ")

    def test_a_cost_is_reported_at_once_only_when_what_was_left_is_spent(self):
        self.start_app()
        # The budget is raised once, and then gone.
        answers = {"alive": [200, 200, (410, "over_budget")]}
        gate = self.say_as_a_gate("spend 0.25", answers, budgets_left=["0.5", "0.75"])
        self.await_end(gate)
        reports = [("alive", None), ("alive", "0.500000"), ("alive", "1.250000")]
        self.assertEqual(gate.sent("X-Tidegate-Cost"), [*reports, ("retry", "1.250000")])
        self.assertEqual([call.left for call in self.marks("called")], [0.5, 0.25, 0.75, 0.5, 0.25])

    def test_the_usual_heartbeats_carry_the_cost_and_so_does_the_end_of_a_run_that_is_lost(self):
        self.start_app()
        answers = {"alive": [200, 200, (410, "taken_over")]}
        gate = self.say_as_a_gate("costing 0.42 work 60", answers, lease_seconds=6)
        self.await_end(gate)
        self.assertEqual(
            gate.sent("X-Tidegate-Cost")[-2:], [("alive", "0.420000"), ("retry", "0.420000")]
        )

    def test_work_that_gives_up_quietly_when_it_is_refused_for_its_budget_is_not_done(self):
        self.start_app()
        gate = self.say_as_a_gate("peek 0", {"messages": [(410, "over_budget")]})
        self.await_end(gate)
        self.assertEqual(gate.verbs(), ["alive", "messages", "retry"])

    def test_a_call_that_is_cut_off_after_a_cost_that_was_not_awaited_is_not_done(self):
        self.start_app()
        answers = {"alive": [200, (410, "over_budget")]}
        gate = self.say_as_a_gate("hurry 1", answers, budgets_left=["1"])
        self.await_end(gate)
        self.assertEqual(gate.sent("X-Tidegate-Cost")[-1], ("retry", "1.000000"))

    def test_with_no_gate_there_is_no_budget_and_no_message(self):
        self.start_app()
        for text in ("spend 1", "take 1"):
            self.say(text, len(text))
        self.await_marks("ended", 2)
        self.assertEqual({call.left for call in self.marks("called")}, {None})
        self.assertEqual([mark.texts for mark in self.marks("took")], [[]])


class BudgetNotices(Budgeted):
    def test_a_person_whose_budget_is_gone_is_told(self):
        self.start_with_plan("--person-spend 1/month")
        self.say("spend 0.5")
        self.await_outcomes("over-budget")
        self.await_notices("handled")
        self.assertEqual(len(self.apologies()), 1)
