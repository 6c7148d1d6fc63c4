"""A pack from a description, with no model: the same description gives the same pack."""

import hashlib
import json
import re
from pathlib import Path
from urllib.parse import urlsplit

import attrs

from evx.core.errors import EvxError
from evx.core.kit.files import save
from evx.core.kit.operations import Interface
from evx.core.kit.output import print_text
from evx.core.kit.pack import TargetPack, to_data
from evx.core.kit.urls import is_url, origin
from evx.plugins.packs.approval import as_yaml
from evx.plugins.packs.authoring import ladder
from evx.plugins.packs.authoring.access import access
from evx.plugins.packs.authoring.ingest import shared_envelope, survey_of
from evx.plugins.packs.authoring.resources import Data, Resource
from evx.plugins.packs.authoring.rest import base_url, common_headers
from evx.plugins.packs.authoring.scene import identifier, variable
from evx.plugins.packs.loading import as_pack

_NO_NAME = re.compile(
    r"'s\b|\b(official|api|apis|rest|http|open ?api|swagger|graphql|reference|spec|public|preview|v\d[\w.]*)\b", re.I
)


@attrs.frozen(kw_only=True)
class Wishes:
    product: str = ""
    site: str = ""
    docs: tuple[str, ...] = ()
    base_url: str = ""
    run_id: str = "ax"
    limits: dict[str, int] = attrs.Factory(ladder.LIMITS.copy)
    target: int = ladder.TARGET


@attrs.frozen
class Draft:
    pack: TargetPack
    left_out: dict[str, str]  # The reason, by the id of an operation or a task.


def make_draft(interface: Interface, wishes: Wishes, path: Path) -> Draft:
    if interface.kind not in ("openapi", "graphql"):
        message = f"A task is checked by reading an API, and {interface.source} describes none."
        raise EvxError(
            "ingest_invalid", message, fix=f"Generate from the product's API, then add surfaces.{interface.kind}."
        )
    product, found = product_name(interface, wishes), survey_of(interface)
    prefix = identifier(product).upper()
    chosen = ladder.choose(found.resources, wishes.limits, wishes.target)
    used = [resource for _, resource in chosen]
    auth, caveat = access(interface)
    names = [f"{prefix}_TOKEN", f"{prefix}_API_KEY"][:: -1 if auth["type"] == "api-key" and "prefix" not in auth else 1]
    base, docs = (
        _base(interface, wishes.base_url, prefix),
        wishes.docs or (interface.docs_url,) * is_url(interface.docs_url),
    )
    data: Data = {
        "name": product,
        "run_id": wishes.run_id,
        "generated_by": "deterministic@no-model",
        "notice": " ".join(filter(None, [caveat, _leftovers(used)])),
        "api_style": "graphql" if interface.kind == "graphql" else "rest",
        "base_url": base,
        "headers": {
            name: value or f"${{{prefix}_{identifier(name).upper()}}}"
            for name, value in common_headers(interface).items()
        },
        "auth": auth | ({"env": names[0], "env_aliases": names[1:]} if auth["type"] != "none" else {}),
        "auth_method": auth["type"],
        "sandbox_scope": [_scope(prefix, noun) for noun in sorted({noun for each in used for noun in each.scopes})],
        "site_url": wishes.site,
        "docs_urls": list(docs),
        "openapi_url": interface.source if interface.kind == "openapi" and is_url(interface.source) else "",
        "discovery": _discovery(product, used[0], [wishes.site, *docs, base], auth["type"]) if used else None,
        "tasks": list(ladder.tasks(chosen, "gen-gql-" if interface.kind == "graphql" else "gen-", prefix)),
    }
    if interface.kind == "openapi" and (envelope := shared_envelope(used)):
        data["response_envelope"] = envelope
        for task in data["tasks"]:
            for part in (part for key in ("setup", "oracles", "reference", "cleanup") for part in task[key]):
                _unwrap(part, envelope)
    return Draft(versioned(as_pack(data, path)), found.left_out)


def product_name(interface: Interface, wishes: Wishes) -> str:
    """The first words of the title, or else of the file's name."""
    file = "" if is_url(interface.source) else Path(interface.source).name.partition(".")[0]
    for text in (interface.title, file):
        if name := re.split(r"\s*[-:(|,]\s|\s{2,}|[(]", _NO_NAME.sub(" ", text).strip(" -:"))[0].strip(" .-_")[:60]:
            return wishes.product.strip() or re.sub("[${}]", "", name)
    return wishes.product.strip() or "product"


def versioned(pack: TargetPack) -> TargetPack:
    """Scores compare only where the tasks are the same."""
    digest = hashlib.sha256(json.dumps(to_data(pack.tasks), sort_keys=True).encode()).hexdigest()
    return attrs.evolve(pack, standard_set_version=f"gen-{digest[:10]}")


def slug(name: str) -> str:
    return re.sub(r"\W+", "-", name.lower()).strip("-") or "product"


def pack_text(pack: TargetPack) -> str:
    data = to_data(pack)
    ordered = {"name": data["name"]} | data
    ordered["tasks"] = ordered.pop("tasks", [])
    return "\n".join(as_yaml(ordered)) + "\n"


def write_pack(pack: TargetPack, path: Path, source: str = "") -> None:
    """A pack that differs may hold the user's edits, so it is kept beside the new one."""
    content = (
        json.dumps(to_data(pack), indent=2) + "\n" if path.suffix.lower() == ".json" else pack_text(pack)
    ).encode()
    before = path.read_bytes() if path.is_file() else content
    if before != content:
        save(kept := path.with_name(f"{path.name}.{hashlib.sha256(before).hexdigest()[:8]}.bak"), before)
        print_text(f"The earlier {path.name} is kept as {kept}.", err=True)
    save(path, content, source=source)


def _base(interface: Interface, given: str, prefix: str) -> str:
    """Where the description names no host, its path follows the user's host, or a variable that will hold it."""
    own = base_url(interface)
    if given := given.strip().rstrip("/"):
        if not (is_url(given) and origin(given)) and not given.startswith("${"):
            raise EvxError("usage", "--base-url must start with https:// or http://.")
        return given + own * (own.startswith("/") and is_url(given) and not urlsplit(given).path)
    if is_url(own) and "{" not in own:
        return own
    return f"${{{prefix}_URL}}" + own * (own.startswith("/") and "{" not in own)


def _unwrap(part: Data, envelope: str) -> None:
    """Respell the fields of a step or an oracle for a reply without its envelope."""
    capture = part.get("capture", {}) if "where" not in part else {}
    for holder, key in [(part, "assertField"), (part.get("each", {}), "field"), *((capture, key) for key in capture)]:
        if key in holder:
            holder[key] = "$" if holder[key] == envelope else holder[key].removeprefix(f"{envelope}.")


def _scope(prefix: str, noun: str) -> Data:
    instructions = f"The {noun} to work in, as the API's requests name it. Use one that exists only for tests."
    return {"name": noun, "env": variable(prefix, noun), "instructions": instructions}


def _discovery(product: str, first: Resource, urls: list[str], auth: str) -> Data:
    return {
        "product": product,
        "goal": f"Find out how to authenticate, and which call makes a new {first.noun}. Make only what tasks ask.",
        "official_domains": list(dict.fromkeys(urlsplit(url).hostname for url in urls if is_url(url) and origin(url))),
        "canonical_endpoint": first.create.path if first.create.method == "mutation" else first.create.id,
        "auth_scheme": auth,
    }


def _leftovers(used: list[Resource]) -> str:
    nouns = sorted({each.noun for resource in used for each in (*resource.ancestors, resource) if not each.cleanable})
    return f"The API cannot delete these, so each trial leaves some behind: {', '.join(nouns)}." if nouns else ""
