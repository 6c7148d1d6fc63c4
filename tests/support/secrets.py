"""Made-up secrets, built at run time so that no scanner takes this repository for a leak."""

import base64
import json
import random
import re
import string
import textwrap
from urllib.parse import quote, quote_plus, unquote

ALNUM = string.ascii_letters + string.digits


def noise(size, seed=0, alphabet=ALNUM):
    return "".join(random.Random(f"{seed} {size}").choices(alphabet, k=size))


def private_key(seed=0):
    lines = textwrap.wrap(base64.b64encode(random.Random(seed).randbytes(400)).decode(), 64)
    return "\n".join(["-----BEGIN RSA PRIVATE" + " KEY-----", *lines, "-----END RSA PRIVATE" + " KEY-----"])


def recognisable(seed=0):
    """By name: a text that gives a secret away, and the part of it that must not survive."""
    upper = string.ascii_uppercase + string.digits
    claims = base64.urlsafe_b64encode(json.dumps({"sub": noise(12, seed)}).encode()).decode().rstrip("=")
    shapes = {
        "anthropic": ("sk-ant-api03-{}", 90),
        "openai": ("sk-proj-{}", 100),
        "openai-old": ("sk-{}", 48),
        "github": ("ghp_{}", 36),
        "github-fine": ("github_pat_{}", 82),
        "gitlab": ("glpat-{}", 20),
        "slack": ("xoxb-1234567890-{}", 24),
        "stripe": ("sk_live_{}", 26),
        "google": ("AIza{}", 35),
        "npm": ("npm_{}", 36),
        "hugging-face": ("hf_{}", 34),
        "jwt": (f"eyJhbGciOiJIUzI1NiJ9.{claims}.{{}}", 43),
        "json-field": ('{{"client_secret": "{}"}}', 21),
        "json-list": ('{{"api_keys": ["{}"]}}', 22),
        "json-mapping": ('{{"credentials": {{"user": "ann", "value": "{}"}}}}', 23),
        "python-field": ("connect(password='{}')", 14),
        "yaml-field": ("db:\n  password: {}\n", 15),
        "dotenv": ("export DEPLOY_KEY={}", 25),
        "query": ("https://example.com/a?access_token={}&page=2", 27),
        "bearer": ("Authorization: Bearer {}", 28),
        "basic": ("curl -H 'authorization: Basic {}' example.com", 32),
        "key-header": ("X-Api-Key: {}", 29),
        "cookie": ("Cookie: theme=dark; session={}", 30),
        "url": ("postgres://ann:{}@db.example.com/app", 16),
        "curl-user": ("curl -u ann:{} example.com", 17),
        "flag": ("deploy --token {} now", 18),
    }
    found = {name: (form.format(body := noise(size, f"{seed}{name}")), body) for name, (form, size) in shapes.items()}
    found["aws"] = ("AKIA" + noise(16, seed, upper), noise(16, seed, upper))
    found["private-key"] = (private_key(seed), private_key(seed).splitlines()[3])
    return found


def _base64(text, before, encode=base64.b64encode):
    return encode(before + text.encode() + b" and on").decode()


# By name: how to spell a text.
SPELLINGS = {
    "plain": lambda text: text,
    "json": lambda text: json.dumps({"text": text}),
    "json-slashes": lambda text: json.dumps({"text": text}).replace("/", "\\/"),
    "json-unicode": lambda text: json.dumps([text]).replace("+", "\\u002B").replace("_", "\\u005f"),
    "json-dotnet": lambda text: json.dumps([text]).replace('\\"', "\\u0022").replace("'", "\\u0027"),
    "json-nested": lambda text: json.dumps({"line": json.dumps({"out": json.dumps({"text": "a\n" + text})})}),
    "url": lambda text: quote(text, safe=""),
    "form": quote_plus,
    "url-twice": lambda text: quote(quote(text, safe=""), safe=""),
    "base64-0": lambda text: _base64(text, b""),
    "base64-1": lambda text: _base64(text, b" "),
    "base64-2": lambda text: _base64(text, b"\xff "),
    "base64-url": lambda text: _base64(text, b"?>? ", base64.urlsafe_b64encode),
    "base64-wrapped": lambda text: _base64(text, b"." * 40 + b" ", base64.encodebytes),
    "base64-wrapped-json": lambda text: json.dumps([_base64(text, b"." * 48 + b" ", base64.encodebytes)]),
    "base64-in-url": lambda text: quote(_base64(text, b"?>? "), safe=""),
}


def survives(secret, text):
    """Whether ten characters in a row of the secret can be had from the text by undoing encodings."""
    flat = re.sub(r"\\+[rn]|[\\\r\n]", "", unquote(unquote(text)).replace("\\u002B", "+"))
    views = [text, flat]
    for run in re.findall("[A-Za-z0-9+/]{12,}", flat.replace("-", "+").replace("_", "/")):
        views += [base64.b64decode(run[at:][: (len(run) - at) // 4 * 4]).decode("latin-1") for at in range(4)]
    whole = "\0".join(views)
    return any(secret[at : at + 10] in whole for at in range(max(1, len(secret) - 9)))
