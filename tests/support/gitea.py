"""A real Gitea with one administrator, and its CLI, SDK and MCP server."""

import contextlib
import subprocess

import httpx

from tests.support import servers, tools

OWNER = "evx"
PASSWORD = "evx-local-1"
_SETTINGS = """\
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


def programs():
    """The folder of `gitea`, `tea` and `git`."""
    return tools.from_conda("gitea=1.25.5", "tea=0.12.0")


def clients():
    """The folder of `gitea-mcp`, and of a `python` that can import the SDK."""
    return servers.from_pypi("py-gitea==0.2.10", "gitea-mcp==0.5.1")


class Gitea:
    def __init__(self, url, token):
        self.url, self.token = url, token
        self.env = {"GITEA_URL": url, "GITEA_TOKEN": token, "GITEA_OWNER": OWNER}
        headers = {"Authorization": f"token {token}"}
        self.api = httpx.Client(base_url=f"{url}/api/v1", headers=headers, trust_env=False, timeout=60)

    def equip(self, user):
        """Give a user the server's address, its token and its clients. `evx` stays the one under test."""
        user.env |= self.env | {"PATH": f"{clients()}:{programs()}:{user.env['PATH']}"}

    def every(self, path, **params):
        items, page = [], 1
        while batch := self.api.get(path, params={"page": page, "limit": 50, **params}).raise_for_status().json():
            items, page = [*items, *batch], page + 1
        return items


@contextlib.contextmanager
def running_gitea():
    port = servers.free_port()
    with servers.data_folder("gitea") as folder:
        (folder / "custom/conf").mkdir(parents=True)
        (folder / "custom/conf/app.ini").write_text(_SETTINGS.format(port=port))
        env = {"HOME": str(folder), "GITEA_WORK_DIR": str(folder), "PATH": f"{programs()}:/usr/bin:/bin", "USER": "git"}
        gitea = [*servers.ORDINARY, programs() / "gitea"]

        def admin(*arguments):
            return subprocess.check_output([*gitea, *arguments], cwd=folder, env=env, text=True)

        admin("migrate")
        account = ["--username", OWNER, "--password", PASSWORD, "--email", "evx@example.com"]
        admin("admin", "user", "create", "--admin", *account, "--must-change-password=false")
        token = admin("admin", "user", "generate-access-token", "-u", OWNER, "--scopes", "all", "--raw").split()[-1]
        url = f"http://127.0.0.1:{port}"
        with servers.serving([*gitea, "web"], folder, env, f"{url}/api/healthz"):
            yield Gitea(url, token)
