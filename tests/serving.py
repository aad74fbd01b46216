"""A review server for a test."""

import contextlib
import http.client
import json
import subprocess
from urllib.parse import urlsplit

from conftest import COMMAND


class Server:
    def __init__(self, run):
        self.process = subprocess.Popen(
            [*COMMAND, "review", run, "--reviewer", "tester", "--quiet"], stdout=subprocess.PIPE, text=True
        )
        self.address = self.process.stdout.readline().strip()
        self.parts = urlsplit(self.address)

    def request(self, path, body=None, **headers):
        """The status and the answer. A path that begins with a slash has no token before it."""
        with contextlib.closing(
            http.client.HTTPConnection(self.parts.hostname, self.parts.port, timeout=60)
        ) as connection:
            target = path if path.startswith("/") else self.parts.path + path
            connection.request(
                "GET" if body is None else "POST",
                target,
                body and json.dumps(body),
                {"Content-Type": "application/json"} | headers,
            )
            response = connection.getresponse()
            return response.status, response.read()

    def label(self, name, cells):
        status, answer = self.request("api/correct", {"action": "label", "class": name, "cells": cells})
        assert status == 200, answer

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()
