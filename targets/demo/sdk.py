"""The client library."""

import http.client
import json
import os
from typing import Any


def create_note(title: str, tags: Any = frozenset()) -> Any:
    """Its flaw: the default for `tags` is no JSON."""
    return _call("POST", "/notes", {"title": title, "tags": tags})


def create_notebook(title: str) -> Any:
    return _call("POST", "/notebooks", {"title": title})


def update_note(id: str, **changes: object) -> Any:
    return _call("PATCH", f"/notes/{id}", changes)


def _call(method: str, path: str, body: object) -> Any:
    connection = http.client.HTTPConnection(os.environ["NOTES_URL"].removeprefix("http://"))
    connection.request(method, path, json.dumps(body), {"Authorization": f"Bearer {os.environ['NOTES_TOKEN']}"})
    return json.load(connection.getresponse())
