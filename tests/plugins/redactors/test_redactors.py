import json
import os

import pytest

from evx.core.kit.redaction import Redaction
from evx.core.plan import Arm, Plan
from evx.core.redaction import known_values
from tests.support.secrets import SPELLINGS, noise, private_key, recognisable, survives


def plan(secrets=(), **arm):
    arms = (Arm(**{"id": "a", "harness": "command", **arm}),)
    return Plan(name="p", job="j", root="/", seed=1, secrets=secrets, tasks=(), arms=arms, slots=())


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_secrets_are_known_by_their_look(spelling):
    redaction = Redaction()
    for name, (text, secret) in recognisable().items():
        spelled = SPELLINGS[spelling](text)
        clean = b"".join(redaction.stream([f"before\n{spelled}\n# after".encode()])).decode()
        assert survives(secret, spelled), name
        assert not survives(secret, clean), (name, clean)
        assert clean.startswith("before\n")
        assert clean.endswith("\n# after")
        if "json" in spelling:
            json.loads(clean.splitlines()[1])


@pytest.mark.parametrize(
    "layout",
    [
        lambda lines: "\r\n".join(lines),
        lambda lines: "\n".join(f"{number:6}\t{line}" for number, line in enumerate(lines)),
        lambda lines: json.dumps("\n".join(f"+{line}" for line in lines)),
        lambda lines: json.dumps(lines, indent=2),
        lambda lines: "\n".join(lines[:-1]),
        lambda lines: "\n".join([lines[0], "Proc-Type: 4,ENCRYPTED", f"DEK-Info: AES-128-CBC,{'A1' * 16}", *lines[1:]]),
    ],
)
def test_no_line_of_a_private_key_survives(layout):
    lines = private_key().splitlines()
    clean = Redaction().text(layout(lines))
    assert "REDACTED:private-key" in clean
    assert not any(line in clean for line in lines[1:-1])


@pytest.mark.parametrize(
    "text",
    [
        '{"input_tokens": 12, "max_tokens": 4096, "apiKeySource": "none", "next_page_token": "c3f9a2b1"}',
        '{"password": {"type": "string"}, "token": null, "secret": "", "credentials": {}, "api_key": false}',
        '{"text": "Enter your password:", "next": "token="}',
        "token = get_token(user)\npassword: str\nclient = Client(api_key=api_key)\nsecret = os.environ['A']",
        "Authorization: Bearer $API_TOKEN\nOPENAI_API_KEY=<your key>\ntoken: ${{ secrets.TOKEN }}",
        "a risk-assessment-of-the-whole-thing, https://example.com:8080/a@b and docker run -u 1000:1000",
        "The token: a short string that the server gives out. Use Bearer authentication.",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b, id 123e4567-e89b-12d3-a456-426614174000",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert Redaction().text(text) == text


def test_secret_named_variables_count_and_settings_do_not():
    secret = (
        "GITHUB_TOKEN OPENAI_API_KEY AWS_SECRET_ACCESS_KEY PGPASSWORD db_pass MYSQL_PWD npm_config__authToken "
        "SECRET_KEY_BASE SENTRY_DSN API_TOKENS MY_PROVIDER_KEY TOKEN_2 STRIPE_SECRET_LIVE"
    )
    settings = (
        "MAX_TOKENS TOKENIZERS_PARALLELISM CLAUDE_CODE_MAX_OUTPUT_TOKENS TOKEN_LIMIT SSH_AUTH_SOCK PWD OLDPWD PATH "
        "GIT_AUTHOR_NAME KEYBOARD PASSWORD_STORE_DIR TOKEN_FILE USE_TOKEN SSH_ASKPASS XAUTHORITY EOS_TOKEN"
    )
    os.environ.update({name: f"of {name}" for name in f"{secret} {settings}".split()}, EMPTY_TOKEN=" ", A_SECRET="x")
    assert known_values(None) == {"x", *(f"of {name}" for name in secret.split())}


def test_what_a_plan_names_counts_unless_it_is_plainly_a_setting(tmp_path):
    ordinary = {"PATH": "/usr/bin:/bin", "HOME": "/home/ann", "FAST": "1", "STRICT": "true", "NODE_ENV": "production"}
    ordinary |= {"DATA": str(tmp_path), "API": "http://127.0.0.1:8000/v1", "PORT": "8000"}
    secret = {"ACME": noise(9), "DATABASE_URL": "mysql://ann:pa%24s5word@db/app", "TENANT_ID": noise(30)}
    os.environ.update(ordinary | secret, DECLARED="7", MODEL_ACCESS="abc", OTHER=noise(31))
    values = known_values(plan(("DECLARED",), env=(*ordinary, *secret), api_key_env="MODEL_ACCESS"))
    assert values == {*secret.values(), "pa$s5word", "7", "abc"}


def test_the_tokens_of_a_login_count(tmp_path):
    tokens = {"access_token": noise(40), "refresh_token": noise(12)}
    (tmp_path / "auth.json").write_text(json.dumps({"auth_mode": "chatgpt", "OPENAI_API_KEY": None, "tokens": tokens}))
    os.environ["CODEX_HOME"] = str(tmp_path)
    assert known_values(plan(harness="codex")) == set(tokens.values())
