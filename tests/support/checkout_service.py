"""A small web service over SQLite, with a log and Prometheus metrics.

Usage: checkout_service.py PORT DATABASE LOG
"""

import logging
import sqlite3
import sys
import time
from collections import deque
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Gauge, generate_latest

log = logging.getLogger("checkout")
latest_failed = deque([False] * 40, maxlen=40)
error_ratio = Gauge("http_error_ratio", "The share of the latest requests that failed")
error_ratio.set_function(lambda: sum(latest_failed.copy()) / len(latest_failed))


def order_total(database, order_id):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute("SELECT total FROM orders WHERE id = ?", (order_id,)).fetchone()[0]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/metrics":
            self.reply(200, generate_latest(), CONTENT_TYPE_PLAIN_0_0_4)
            return
        started, order_id = time.monotonic(), self.path.rpartition("/")[2]
        try:
            status, body = 200, str(order_total(self.server.database, order_id))
        except sqlite3.Error:
            log.exception("could not load order %s", order_id)
            status, body = 500, "Internal Server Error"
        latest_failed.append(status == 500)
        log.info("GET %s %d %.0fms", self.path, status, 1000 * (time.monotonic() - started))
        self.reply(status, body.encode(), "text/plain")

    def reply(self, status, body, content_type):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    port, database, log_file = sys.argv[1:]
    logging.basicConfig(
        filename=log_file, level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s"
    )
    server = ThreadingHTTPServer(("127.0.0.1", int(port)), Handler)
    server.database = database
    server.handle_error = lambda *_: None  # a scrape that timed out has hung up
    log.info("listening on port %s", port)
    server.serve_forever()
