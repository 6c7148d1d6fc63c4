"""The published OpenAPI description, against the service that publishes it."""

import json
import os
import re
import subprocess

from evx.plugins.service.app import routing
from tests.plugins.service.samples import furnish, ok
from tests.support.service import fresh_database, running_service
from tests.support.user import BIN

# A longer search, which also tries the bounds of every field: EVX_FUZZ=200 pytest ...
EXAMPLES = os.environ.get("EVX_FUZZ")


def test_smells_scores_the_description(on_sqlite, user):
    user.env["SSL_CERT_FILE"] = on_sqlite.ca_file
    found = user.json("smells", "--openapi", f"{on_sqlite.origin}/api/v1/openapi.json")
    assert found["endpointsAnalyzed"] == len(routing.OPERATIONS) and found["score"] >= 90


def test_schemathesis_finds_no_server_error(postgres, tmp_path, run, site):
    """On PostgreSQL, the stricter of the two. No worker runs, so no URL that it makes up is looked up or fetched."""
    roomy = [f"--limit={name}=100000" for name in ("tokens", "auditsPerDay", "waitingAudits", "serviceWaitingAudits")]
    with fresh_database(postgres) as url, running_service(tmp_path, url, "--limit=auditWorkers=0", *roomy) as service:
        member, ids = furnish(service, run, site)
        config = []
        for each in routing.OPERATIONS:
            # It reuses ids from replies, and with one account would delete what the other operations need.
            caller = service.account() if each.method == "DELETE" else member
            known = [f'"path.{name}" = "{ids[kind]}"' for kind, name in re.findall(r"(\w+)/\{(\w+)\}", each.path)]
            config += ["[[operations]]", f'include-operation-id = "{each.function.__name__}"']
            config += [f"parameters = {{{', '.join(known)}}}"] * bool(known)  # Real ids get it past "not found".
            config += [f'headers = {{Authorization = "Bearer {caller.token}"}}']
        (tmp_path / "schemathesis.toml").write_text("\n".join(config))
        (tmp_path / "openapi.json").write_text(json.dumps(ok(service.api().get("/openapi.json"))))
        checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
        argv = [
            BIN / "schemathesis",
            "run",
            "openapi.json",
            f"--url={service.origin}",
            f"--checks={checks}",
            "--seed=1",
        ]
        argv += [f"--tls-verify={service.data / 'tls/ca.pem'}", "--generation-database=none", "--no-color"]
        argv += [f"--max-examples={EXAMPLES or 6}", f"--phases=examples,{'coverage,' * bool(EXAMPLES)}fuzzing"]
        done = subprocess.run(argv, cwd=tmp_path, env=service.environment, capture_output=True, text=True)
        print(done.stdout, done.stderr, service.log)
        assert done.returncode == 0 and f"Tested: {len(routing.OPERATIONS)}" in done.stdout
        assert "Traceback" not in service.log and "Authentication failed" not in done.stdout
        ok(service.api(member.token).get("/account"))
