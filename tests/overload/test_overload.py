"""A real Bolt app behind `tidegate dev`, with three times the work that it can do.

The gate is a debug build, which needs most of a core at this rate. So no other suite runs beside this.
"""

import re
import time

from clients.gated import HERE, Gated
from clients.test_trouble import reaction, send
from loopback import eventually, free_port

# With fewer than four workers there is no headroom, so one tenant can use them all.
WORKERS, TICKET_SECONDS, LIVES = 3, 15, 10


class Overload(Gated):
    def test_at_three_times_its_capacity_it_finishes_what_it_starts(self):
        app = self.serve(["node", HERE / "bolt_app.js", "http"], free_port())
        gate = self.gate(
            SLACK_TARGET=f"{app}/slack/events",
            WORKER_CONCURRENCY=str(WORKERS),
            MAX_DETACHED="62",
            DETACH_TIMEOUT=f"{TICKET_SECONDS}s",
            HANDLER_TIMEOUT="2500ms",
        )
        began, seconds, rate = time.time(), LIVES * TICKET_SECONDS, 3 * WORKERS
        for number in range(seconds * rate):
            time.sleep(max(0, began + number / rate - time.time()))
            self.assertIn(send(gate, reaction(number)), (200, 503))
        eventually("the end", lambda: self.tidegate("status")[1]["in_flight"] == 0)

        ends = re.findall(r"run ended at (\d+)", self.log.read_text())
        in_time = sum(int(end) / 1000 <= began + seconds for end in ends)
        print(f"\n{in_time} of a possible {seconds * WORKERS} were handled")
        self.assertEqual(self.logged("run_failed"), [])
        self.assertEqual(len(self.logged("run_ended")), len(ends))
        self.assertGreaterEqual(in_time, 0.9 * seconds * WORKERS)
