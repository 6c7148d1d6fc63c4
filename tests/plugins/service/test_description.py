"""The published OpenAPI description, against the service that publishes it."""

import json
import os
import re
import subprocess

from evx.plugins.service.api.routing import OPERATIONS, PREFIX
from tests.plugins.service.samples import furnish, ok
from tests.support.service import fresh_database, running_service
from tests.support.user import BIN

# A longer search, which also tries the bounds of every field: EVX_FUZZ=200 pytest ...
EXAMPLES = os.environ.get("EVX_FUZZ")


def test_smells_scores_the_description(on_sqlite, user):
    user.env["SSL_CERT_FILE"] = on_sqlite.ca_file
    found = user.json("smells", "--openapi", f"{on_sqlite.origin}{PREFIX}/openapi.json")
    assert found["endpointsAnalyzed"] == len(OPERATIONS) and found["score"] >= 90


def test_schemathesis_finds_no_server_error(postgres, tmp_path, run, site):
    """On PostgreSQL, the stricter of the two. No worker runs, so no URL that it makes up is looked up or fetched."""
    roomy = [f"--limit={name}=100000" for name in ("tokens", "auditsPerDay", "waitingAudits", "serviceWaitingAudits")]
    with fresh_database(postgres) as url, running_service(tmp_path, url, "--limit=auditWorkers=0", *roomy) as service:
        member, ids = furnish(service, run, site)
        config = [f'headers = {{Authorization = "Bearer {member.token}"}}']
        for each in OPERATIONS:
            section = f'[[operations]]\ninclude-operation-id = "{each.function.__name__}"'
            if each.method == "DELETE":  # It reuses ids from replies, and would delete what the others need.
                config += [section, f'headers = {{Authorization = "Bearer {service.account().token}"}}']
            elif "{" in each.path:  # Real ids, so that it gets past "not found".
                known = [f'"path.{name}" = "{ids[kind]}"' for kind, name in re.findall(r"(\w+)/\{(\w+)\}", each.path)]
                config += [section, f"parameters = {{{', '.join(known)}}}"]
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
        argv += [f"--max-examples={EXAMPLES or 10}", f"--phases={'coverage,' * bool(EXAMPLES)}fuzzing"]
        done = subprocess.run(argv, cwd=tmp_path, env=service.environment, capture_output=True, text=True)
        print(done.stdout, done.stderr, service.log)
        assert done.returncode == 0 and f"Tested: {len(OPERATIONS)}" in done.stdout
        assert "Traceback" not in service.log
        ok(service.api(member.token).get("/account"))
