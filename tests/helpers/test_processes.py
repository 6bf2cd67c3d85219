"""The Python helper leaves alone how a process, and its children, come to an end."""

import subprocess
import sys
import unittest


def output_of(program):
    command = [sys.executable, "-c", program]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout


class Processes(unittest.TestCase):
    def test_an_app_that_outlives_its_main_thread_goes_on_taking_runs(self):
        program = """
import threading, time, tidegate
def serve():
    time.sleep(1)
    grant = {"callback": "http://127.0.0.1:1/run", "lease_seconds": 1, "timeout_seconds": 60}
    with tidegate.run_gated({"tidegate": grant}):
        print("worked")
threading.Thread(target=serve).start()
"""
        self.assertEqual(output_of(program), "worked\n")

    def test_a_forked_child_has_the_handler_that_it_would_have_had(self):
        program = """
import os, signal, tidegate
if os.fork():
    os.wait()
print(signal.getsignal(signal.SIGTERM) == signal.SIG_DFL)
"""
        self.assertEqual(output_of(program).split(), ["True", "False"])
