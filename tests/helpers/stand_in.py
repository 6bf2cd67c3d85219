"""A gate that a test scripts, for what the real one cannot be made to say, or does not show."""

from clients.gated import Slack


class StandInGate(Slack):
    """It also keeps each request's headers, and gives each 200 the next of `budgets_left`."""

    @classmethod
    def unused(cls):
        kind = super().unused()
        kind.requests, kind.budgets_left = [], []
        return kind

    @classmethod
    def verbs(cls):
        return [path.split("/")[-1] for path, _ in cls.requests]

    @classmethod
    def sent(cls, header):
        """Each callback's verb, with the value that it gave this header."""
        return [(path.split("/")[-1], headers[header]) for path, headers in cls.requests]

    def send_response(self, code, message=None):
        self.requests.append((self.path, self.headers))
        super().send_response(code, message)
        if code == 200 and self.budgets_left:
            self.send_header("X-Tidegate-Budget-Left", self.budgets_left.pop(0))
