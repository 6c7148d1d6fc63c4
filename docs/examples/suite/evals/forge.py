"""Reads Gitea directly, so that no verdict rests on the agent's word."""

import os
import secrets

import httpx


def call(method, path, **body):
    headers = {"Authorization": f"token {os.environ['GITEA_TOKEN']}"}
    reply = httpx.request(method, f"{os.environ['GITEA_URL']}/api/v1{path}", headers=headers, json=body or None)
    return reply.raise_for_status().json() if reply.content else reply.raise_for_status()


def new_repository():
    return call("POST", "/user/repos", name=f"evx-{secrets.token_hex(4)}", private=True)["full_name"]
