"""Identifiers of people, found by patterns, and by Presidio where it is installed."""

from __future__ import annotations

import functools
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from evx.core.errors import EvxError, extra_missing, suggestion
from evx.verifiers.decisions.secrets import Entity

DETECTORS = ("presidio", "patterns")
# These alone identify nobody, so they count only when asked for by name.
_BACKGROUND = frozenset(("LOCATION", "DATE_TIME", "NRP", "URL", "ORGANIZATION", "AGE"))
_MODELS = ("en_core_web_lg", "en_core_web_trf", "en_core_web_md", "en_core_web_sm")
# spaCy takes many a town that it does not know for a person.
_PLACE = (
    r"(?i)(?:'m|'re|\b(?:am|is|are|was|were|lives?|lived|living|based|born)) in \Z|\bmov\w+ (?:\w+ )?(?:from|to) \Z"
)
_PIECE = 50_000
_lock = threading.Lock()


def _digits(text: str) -> list[int]:
    return [int(each) for each in text if each.isdecimal()]


def _luhn(text: str) -> bool:
    digits = _digits(text)[::-1]
    return any(digits) and (sum(digits[::2]) + sum(sum(divmod(2 * each, 10)) for each in digits[1::2])) % 10 == 0


def _cpf(text: str) -> bool:
    digits = _digits(text)
    checks = [sum(each * (n + 1 - at) for at, each in enumerate(digits[:n])) * 10 % 11 % 10 for n in (9, 10)]
    return len(set(digits)) > 1 and checks == digits[9:]


def _ipv6(text: str) -> bool:
    import ipaddress

    try:
        return ipaddress.IPv6Address(text).is_global and text.count(":") > 2
    except ValueError:
        return False


_OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_LABEL = r"(?: (?:number|num|no\.?|id))?(?: is)?[\s:#]{1,4}"
_WORD = r"[A-Z\u00c0-\u00de][\w'\u2019.-]{1,24}"
_STREETS = (
    "Street|St|Avenue|Ave|Road|Rd|Lane|Ln|Drive|Boulevard|Blvd|Way|Court|Ct|Place|Pl|Square|Terrace|Parkway|Highway"
    "|Circle|Close|Crescent|Alley|Trail"
)
Pattern = tuple[str, str, Callable[[str], bool] | None]
_PERSONAL: tuple[Pattern, ...] = (
    ("EMAIL_ADDRESS", r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,6}\.[^\W\d_]{2,24}", None),
    ("US_SSN", r"\b(?!000|666|9)\d{3}-(?!00)\d\d-(?!0000)\d{4}\b", None),
    ("CREDIT_CARD", r"(?<![\w.])\d(?:[ -]?\d){11,18}\b", _luhn),
    ("PHONE_NUMBER", r"(?<![\w.])(?:\+?1[ .-]?)?\(?\d{3}\)?[ .-]?\d{3}[ .-]?\d{4}(?!\d)", None),
    ("PHONE_NUMBER", r"(?<![\w+])\+\d(?:[ ().-]{0,2}\d){7,14}\b", None),
    (
        "PHONE_NUMBER",
        r"(?i:\b(?:phone|mobile|cell|tel|fax|call|reach)\b)[^\d\n]{0,30}(\(?\d(?:[ ().-]{0,2}\d){6,13})",
        None,
    ),
    ("IP_ADDRESS", rf"(?<![\w.])(?:{_OCTET}\.){{3}}{_OCTET}(?!\.?\d)", None),
    ("IP_ADDRESS", r"(?<![\w:])[0-9a-fA-F]{1,4}(?::[0-9a-fA-F]{0,4}){2,7}(?![\w:])", _ipv6),
    ("IBAN_CODE", r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?\b", None),
    ("US_PASSPORT", rf"(?i)\bpassport{_LABEL}([A-Z]?\d{{8,9}})\b", None),
    ("US_DRIVER_LICENSE", rf"(?i)\bdriv(?:er'?s?|ing) licen[cs]e{_LABEL}([A-Z]{{0,3}}\d[\w-]{{4,18}})\b", None),
    ("DATE_OF_BIRTH", r"(?i)\b(?:dob|date of birth|born)(?: on| is)?[\s:]{1,4}(\d{1,4}[/.-]\d\d?[/.-]\d{2,4})", None),
    ("BR_CPF", r"\b\d{3}\.?\d{3}\.?\d{3}-?\d\d\b", _cpf),
    ("STREET_ADDRESS", rf"\b\d{{1,5}} (?:{_WORD} ){{1,4}}(?:{_STREETS})\b", None),
    ("STREET_ADDRESS", r"\b(?:Apt\.?|Apartment|Suite|P\.?O\.? Box|PSC|Unit) #?\d{2,5}\b", None),
)
_MEDICAL: tuple[Pattern, ...] = (
    ("US_NPI", r"\b\d{10}\b", lambda text: _luhn(f"80840{text}")),
    (
        "MEDICAL_RECORD_NUMBER",
        rf"(?i)\b(?:mrn|medical record|patient){_LABEL}((?=[A-Z-]{{0,6}}\d)[A-Z0-9-]{{5,14}})\b",
        None,
    ),
    (
        "HEALTH_PLAN_ID",
        rf"(?i)\b(?:member|policy|subscriber|insurance|health plan){_LABEL}((?=[A-Z-]{{0,6}}\d)[A-Z0-9-]{{6,16}})\b",
        None,
    ),
    ("ICD10_CODE", r"\b[A-TV-Z]\d[\dAB](?:\.[\dA-TV-Z]{1,4}\b|\b(?=.{0,40}(?i:diagnos|code|icd)))", None),
    ("DEA_NUMBER", r"\b[A-HJ-MPR-UX][A-Z9]\d{7}\b", None),
)
_HEALTH = (
    r"(?i)\b(?:(?:diagnos|prescri|symptom|clinic|hospital|oncolog|diabet|depress|pregnan|psychiatr|allerg|infect"
    r"|chemo|surg(?:er|eon|ical)|therap|medicat|patient|treatment|disease|disorder|tumou?r|vaccin)\w*|dosage|mg|hiv|aids"
    r"|cancer|anxiety|hypertension|asthma|insulin|illness|mental health|blood (?:test|pressure|type)|lab results?"
    r"|discharged?|admitted|physician|doctor|nurse|icd-?10|cpt|rx)\b"
)
# Every personal pattern needs one of these, and most texts have none. A search is quickest from a set of characters.
_HINT = re.compile(
    r"[@:0-9](?:(?<=@)|(?<=:)[0-9a-fA-F:]|[-0-9 ()./]{3,4}[0-9]|[\w-]{4}| [A-Z\u00c0-\u00de]"
    r"|(?:(?<=[tex.C] [0-9])|(?<=#[0-9]))[0-9]{1,4}\b)"
)


@functools.cache
def usual_detector() -> str:
    chosen = os.environ.get("EVX_PII_DETECTOR", "").strip().lower()
    if chosen and chosen not in DETECTORS:
        raise EvxError("eval_invalid", f"EVX_PII_DETECTOR must be {' or '.join(DETECTORS)}.")
    return chosen or ("presidio" if find_spec("presidio_analyzer") else "patterns")


def identifiers(text: str, detector: str, medical: bool = False, wanted: Sequence[str] = ()) -> Sequence[Entity]:
    """In order, and none overlaps another."""
    wanted = wanted and _findable(tuple(wanted), detector, medical)
    hinted = _HINT.search(text)
    if not hinted and not medical and detector == "patterns":
        return ()
    found = [*_matches(text, _MEDICAL if medical else ()), *_matches(text, _PERSONAL if hinted else ())]
    found += _recognised(text) if detector == "presidio" else ()
    return _joined(text, [each for each in found if (each.type in wanted if wanted else each.type not in _BACKGROUND)])


@functools.cache
def _findable(wanted: tuple[str, ...], detector: str, medical: bool) -> tuple[str, ...]:
    """To look only for a type that the detector lacks would pass every text."""
    known = {kind for kind, _, _ in (*_PERSONAL, *(_MEDICAL if medical else ()))}
    if detector == "presidio":
        with _lock:
            known |= set(_analyzer().get_supported_entities("en"))
    for name in (name for name in wanted if name.upper() not in known):
        near = next((f'Did you mean "{kind}"?' for kind in sorted(known) if name.upper() in kind), None)
        message = f'The detector {detector} cannot find the entity "{name[:80]}". {near or suggestion(name, known)}'
        raise EvxError("eval_invalid", message)
    return tuple(map(str.upper, wanted))


def health_terms(text: str) -> list[str]:
    return sorted({term.lower() for term in re.findall(_HEALTH, text)})


@functools.cache
def _compiled(patterns: tuple[Pattern, ...]) -> list[tuple[str, re.Pattern[str], Callable[[str], bool] | None]]:
    return [(kind, re.compile(pattern), check) for kind, pattern, check in patterns]


def _matches(text: str, patterns: tuple[Pattern, ...]) -> Iterator[Entity]:
    for kind, pattern, check in _compiled(patterns):
        for found in pattern.finditer(text):
            group = found.lastindex or 0
            if not check or check(found[group]):
                yield Entity(kind, found[group], *found.span(group), 0.85 if check else 0.7)


def _joined(text: str, entities: Iterable[Entity]) -> list[Entity]:
    """Two that overlap become one that covers both, so that a mask leaves no part of either."""
    joined: list[Entity] = []
    for entity in sorted(entities, key=lambda entity: (entity.start, -entity.end)):
        if joined and entity.start < joined[-1].end:
            last, end = joined.pop(), entity.end
            surer, end = max(last, entity, key=lambda each: each.score), max(last.end, end)
            entity = surer._replace(text=text[last.start : end], start=last.start, end=end)
        joined.append(entity)
    return joined


@functools.lru_cache(16)
def _recognised(text: str) -> list[Entity]:
    found = []
    with _lock:
        for at in range(0, len(text), _PIECE):
            for each in _analyzer().analyze(text[at : at + _PIECE + 200], "en", score_threshold=0.5):
                start, end = at + each.start, at + each.end
                placed = each.entity_type == "PERSON" and re.search(_PLACE, text[max(0, start - 30) : start])
                found.append(
                    Entity(
                        "LOCATION" if placed else each.entity_type,
                        text[start:end],
                        start,
                        end,
                        round(float(each.score), 2),
                    )
                )
    return found


@functools.cache
def _analyzer() -> Any:
    """Left alone, Presidio would install a model with pip, and its e-mail check would fetch a list of domains."""
    if not find_spec("presidio_analyzer"):
        raise extra_missing("pii", "The detector presidio is not installed.")
    model = os.environ.get("EVX_SPACY_MODEL") or next(filter(find_spec, _MODELS), None)
    if not model or not (os.path.isdir(model) or find_spec(model)):
        fix = f"Run `python -m spacy download {_MODELS[0]}`, or set EVX_PII_DETECTOR=patterns, which finds no names."
        raise EvxError("model_missing", "Presidio has no spaCy model.", fix=fix)
    import logging

    logging.getLogger("presidio-analyzer").setLevel(logging.ERROR)
    presidio = import_module("presidio_analyzer")
    engine = import_module("presidio_analyzer.nlp_engine").SpacyNlpEngine([{"lang_code": "en", "model_name": model}])
    engine.nlp = {"en": import_module("spacy").load(model, exclude=["parser"])}
    analyzer = presidio.AnalyzerEngine(nlp_engine=engine)
    analyzer.registry.remove_recognizer("EmailRecognizer")
    return analyzer
