import contextlib
import json
import signal
import ssl
import subprocess
import sys
from pathlib import Path

import attrs
import httpx
import pytest
import trustme
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from evx.core.codec import camel
from evx.core.errors import EvxError
from evx.plugins.service import certificates, cli, refusals, settings, tables
from evx.plugins.service.database import Database
from tests.plugins.service.samples import at_once, ok, refusal
from tests.support.servers import free_port
from tests.support.service import PASSWORD, fresh_database
from tests.support.user import wait_until


def test_a_first_start_says_what_to_do_and_keeps_its_files_private(user):
    server = user.start("serve", "--port", "0")
    try:
        said = "".join(iter(lambda: (line := server.stderr.readline()) * ("evx auth login" not in line), ""))
        folder = user.home / ".local/share/evx/service"
        assert f"export SSL_CERT_FILE={folder}/tls/trust.pem" in said
        [link] = [word for word in said.split() if "/join/" in word]
        trust = ssl.create_default_context(cafile=folder / "tls/trust.pem")
        assert len(trust.get_ca_certs()) > 50  # Agents inherit the variable, and must still reach their providers.
        assert "operator" in httpx.get(link, verify=trust, trust_env=False).text
        assert [path for path in (folder, *folder.rglob("*")) if path.stat().st_mode & 0o077] == []
        assert user.error("serve", "--port", httpx.URL(link).port)["code"] == "address_unavailable"
    finally:
        server.send_signal(signal.SIGINT)
        stdout, stderr = server.communicate()
    assert json.loads(stdout)["setupUrl"] == link and "Traceback" not in stderr and server.returncode == 0


def test_the_operator_invites_and_disables_from_the_command_line(on_sqlite, user):
    service, member = on_sqlite, on_sqlite.account()
    browser = service.browser(member)
    user.json("serve", "disable", member.email.upper(), "--data", service.data)
    assert refusal(service.api(member.token).get("/account")) == (401, "token_invalid")
    assert service.submit(browser, "/login", email=member.email, password=PASSWORD).status_code == 401
    link = user.json("serve", "--data", service.data, "invite", "--email", member.email, "--operator")["url"]
    assert service.submit(browser, link, password=PASSWORD, terms=service.terms_version).status_code == 303
    assert browser.get("/team").status_code == 200
    assert user.error("serve", "invite")["code"] == "service_missing"


def test_with_its_own_certificate_and_a_proxy_it_answers_503_while_the_database_is_away(user, postgres):
    authority, port = trustme.CA(), free_port()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(user.folder / "own.pem")
    authority.configure_trust(trust := ssl.create_default_context())
    flags = [
        "--cert=own.pem",
        "--origin=https://EVX.example:443/",
        "--trusted-proxy=127.0.0.1",
        "--limit=loginsPerMinute=1",
    ]
    with fresh_database(postgres) as url, contextlib.ExitStack() as stack:
        user.env["EVX_DATABASE_URL"] = url.replace("evx@", "evx:hunter2@")
        server = stack.enter_context(user.start("serve", "--port", port, "--json", *flags))
        stack.callback(server.kill)
        said = "".join(iter(lambda: (line := server.stdout.readline()) * (line != "}\n"), ""))
        assert "hunter2" not in said and '"caFile": null' in said
        api = stack.enter_context(
            httpx.Client(base_url=f"https://127.0.0.1:{port}/api/v1", verify=trust, trust_env=False, timeout=120)
        )
        for address in ("192.0.2.1", "192.0.2.2"):
            codes = ok(api.post("/auth/device", data={"client_id": "evx"}, headers={"X-Forwarded-For": address}))
            assert codes["verification_uri"] == "https://evx.example/device"
        db, name = stack.enter_context(Database(postgres).reading()), url.rpartition("/")[2]
        db.exec_driver_sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        db.exec_driver_sql(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'")
        assert refusal(reply := api.get("/health")) == (503, "unavailable") and reply.headers["Retry-After"]
        db.exec_driver_sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        wait_until(lambda: api.get("/health").is_success)


def test_the_migrations_make_the_schema(service):
    with service.database.reading() as db:
        assert compare_metadata(MigrationContext.configure(db), tables.metadata) == []


def test_a_database_of_a_newer_release_is_left_alone(tmp_path):
    database = Database(f"sqlite:///{tmp_path}/newer.db")
    database.migrate()
    with database.writing() as db:
        db.exec_driver_sql("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(EvxError, match="newer evx"):
        database.migrate()


def test_services_that_start_together_migrate_once(postgres):
    with fresh_database(postgres) as url:
        assert at_once(lambda _: Database(url).migrate(), 3) == [None] * 3


def test_the_certificate_is_kept_until_the_name_changes(tmp_path):
    made = [
        certificates.own_certificate(tmp_path, host).authority.read_bytes()
        for host in ("127.0.0.1", "localhost", "evx.example")
    ]
    assert made[0] == made[1] != made[2]
    assert sum(path.read_text().count("BEGIN EC PRIVATE KEY") for path in tmp_path.iterdir()) == 1


@pytest.mark.parametrize(
    ("act", "said"),
    [
        (lambda: settings.limits_from(["auditsPerday=1"]), 'Did you mean "auditsPerDay"'),
        (lambda: settings.limits_from(["tokens=-1"]), "whole number"),
        (lambda: settings.networks_from(["10.0.0.1/8"]), "host bits"),
        (lambda: cli._origin(None, "0.0.0.0"), "needs --origin"),
        (lambda: cli._origin("http://evx.example", "::1"), "https://HOST"),
        (lambda: cli._origin("https://evx.example/evx", "::1"), "no path"),
        (lambda: Database("mysql://me:hunter2@db/evx"), "takes postgresql://"),
        (lambda: Database("sqlite://"), "takes postgresql://"),
    ],
)
def test_bad_settings_name_their_cause(act, said):
    with pytest.raises(EvxError, match=said):
        act()


def test_help_and_local_commands_load_no_library_of_the_service(user):
    script = """
import sys
from pathlib import Path

import attrs
from evx.core.main import main
for line in ("--help", "serve --help", "experiment init study", "audit --offline", "plugins"):
    sys.argv[1:] = line.split()
    assert not main()
print({name.partition(".")[0] for name in sys.modules} & set(LIBRARIES))
""".replace("LIBRARIES", repr((*cli._LIBRARIES, "starlette")))
    done = subprocess.run([sys.executable, "-c", script], cwd=user.folder, env=user.env, capture_output=True, text=True)
    assert done.stdout.endswith("set()\n"), done.stdout[-200:] + done.stderr[-2000:]


def test_the_docs_name_every_limit_and_every_code_of_the_api():
    docs = "".join(path.read_text() for path in Path(__file__).parents[3].glob("docs/service*.md"))
    codes = set(refusals.STATUS) - {"login_failed", "operator_required", "cross_site"}  # Only pages have these.
    assert [name for name in (*map(camel, attrs.fields_dict(settings.Limits)), *codes) if f"`{name}`" not in docs] == []
