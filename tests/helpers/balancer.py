"""A load balancer: it takes turns among the replicas that it believes to be ready."""

import itertools
from http.server import BaseHTTPRequestHandler

from loopback import post


def balancer(ready):
    """`ready` is a set of ports, which the caller changes as replicas come and go."""
    turns = itertools.count()

    class Balancer(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"])).decode()
            ports = sorted(ready)
            url = f"http://127.0.0.1:{ports[next(turns) % len(ports)]}{self.path}"
            try:
                status, _ = post(url, body, dict(self.headers))
            except OSError:
                status = 502
            self.send_response_only(status)
            self.send_header("content-length", "0")
            self.end_headers()

    return Balancer
