"""Attaches redacted copies of the streams that a result names. It opens no other file, and changes none."""

import base64
import collections
import gzip
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import attrs

from evx.core.codec import STORED
from evx.core.errors import EvxError
from evx.core.kit.redaction import Redaction, Withheld
from evx.core.kit.redaction.applying import Manifest
from evx.core.store import FOLDER
from evx.core.trial import Artifact
from evx.plugins.account.client import Client

Listed = tuple[str, Artifact]  # A trial's id, and one of its files.
_STREAM = re.compile(r"(?!observer/).*(stdout|stderr|trace\.json)")
_ENTRY_BYTES = 2000  # More than a file takes in a request, besides its content.
_COVERAGE = (
    "These are the captured streams of agents and verifiers, not all that a model saw or a host did. "
    "Redaction finds only what it knows or recognises."
)


@attrs.frozen(kw_only=True)
class Limits:
    file_bytes: int
    file_gzip_bytes: int
    experiment_bytes: int
    batch_files: int
    batch_bytes: int


@attrs.frozen(kw_only=True)
class _Stored:
    sha256: str
    status: str
    copy_sha256: str | None = None
    bytes: int | None = None
    redaction: Manifest | None = None


@attrs.frozen(kw_only=True)
class _Page:
    items: tuple[_Stored, ...]
    next_cursor: str | None = None
    decoded_bytes: int = 0


@attrs.define(kw_only=True)
class File:
    """One file of evidence. Trials that printed the same bytes share it."""

    sha256: str  # The original's.
    names: list[str]
    status: Literal["saved", "omitted", "unconfirmed", "not-sent", "conflict"] = "not-sent"
    copy_sha256: str | None = None
    bytes: int | None = None
    redaction: Manifest | None = None  # None for a copy with the original's bytes.
    reason: str | None = None


class Traces:
    """`receipt` is true at any moment, so an error can carry it."""

    def __init__(self, folder: Path | None, listed: Iterable[Listed], redaction: Redaction) -> None:
        self._folder, self._redaction = folder, redaction
        self._files: dict[str, File] = {}
        self._artifacts: dict[str, Artifact] = {}
        self._others: collections.Counter[str] = collections.Counter()
        # Transcripts go first, since pages are made from them and the room may not hold everything.
        for trial, artifact in sorted(listed, key=lambda each: each[1].name != "trace.json"):
            if not is_stream(artifact):
                self._others[redaction.text(re.sub(r"[-.][\w-]*\d[\w-]*", "", artifact.name))] += 1
                continue
            if artifact.sha256 not in self._files:
                self._files[artifact.sha256] = File(sha256=artifact.sha256, names=[])
                self._artifacts[artifact.sha256] = artifact
            self._files[artifact.sha256].names.append(f"{trial}/{artifact.name}")

    @property
    def counts(self) -> collections.Counter[str]:
        return collections.Counter(file.status for file in self._files.values())

    def receipt(self) -> dict[str, object]:
        counts = self.counts
        return {
            "status": "complete" if counts["saved"] == len(self._files) else "partial" if counts["saved"] else "none",
            **{status: counts[status] for status in ("saved", "omitted", "unconfirmed", "conflict")},
            "notSent": counts["not-sent"],
            "files": STORED.plain(list(self._files.values())),
            "coverage": {"notCollected": dict(self._others), "note": _COVERAGE},
        }

    def send(self, client: Client, path: str) -> None:
        stored, used, limits = _stored(client, path)
        for batch in _batches(self._uploads(stored, limits.experiment_bytes - used, limits), limits):
            copies = [self._files[each["sha256"]] for each in batch if each["status"] != "omitted"]
            _mark(copies, "unconfirmed")
            try:
                reply = client.fitted(client.send("POST", path, {"files": batch}), _Page)
            except EvxError as error:
                _mark(copies, "unconfirmed" if error.details.get("delivery") == "unconfirmed" else "not-sent")
                raise
            held = {each.sha256: each.copy_sha256 for each in reply.items}
            _mark((file for file in copies if held.get(file.sha256) == file.copy_sha256), "saved")
        if conflicts := self.counts["conflict"]:
            message = f"{conflicts:,} traces were saved earlier with other redactions, and saved copies never change."
            raise EvxError("trace_conflict", message, fix="Use the environment of the first upload.")
        if self.counts["unconfirmed"]:
            raise EvxError("response_invalid", "The service did not confirm every trace.")

    def _uploads(self, stored: dict[str, _Stored], room: int, limits: Limits) -> Iterator[dict[str, Any]]:
        for file in self._files.values():
            earlier = stored.get(file.sha256)
            kept = earlier if earlier and earlier.copy_sha256 else None
            try:
                content = self._copy(file, limits)
                if kept:
                    file.status = "saved" if kept.copy_sha256 == file.copy_sha256 else "conflict"
                    continue
                packed = _packed(content, room, limits)
            except Withheld as error:
                if kept:
                    file.status, file.copy_sha256 = "saved", kept.copy_sha256
                    file.bytes, file.redaction = kept.bytes, kept.redaction
                    continue
                file.status, file.reason = "omitted", error.message
                file.copy_sha256 = file.bytes = file.redaction = None
                if not earlier:
                    yield {"sha256": file.sha256, "status": "omitted", "reason": file.reason}
                continue
            room -= len(content)
            upload = {"sha256": file.sha256, "status": "unchanged", "gzipBase64": base64.b64encode(packed).decode()}
            changed = {"status": "redacted", "copySha256": file.copy_sha256, "redaction": STORED.plain(file.redaction)}
            yield upload | (changed if file.redaction else {})

    def _copy(self, file: File, limits: Limits) -> bytes:
        original = _original(self._folder, self._artifacts[file.sha256], limits)
        self._redaction.counts.clear()
        content = b"".join(self._redaction.stream([original]))
        copy = self._redaction.receipt(hashlib.sha256(content).hexdigest(), len(content), self._redaction.counts)
        file.copy_sha256, file.bytes, file.redaction = copy.sha256, copy.bytes, copy.redaction
        return content


def is_stream(artifact: Artifact) -> bool:
    return bool(_STREAM.fullmatch(artifact.name) and re.fullmatch("[0-9a-f]{64}", artifact.sha256))


def _original(folder: Path | None, artifact: Artifact, limits: Limits) -> bytes:
    if folder is None:
        raise Withheld("The result came from standard input, so its traces cannot be found. Name the result's file.")
    path = folder / FOLDER / artifact.sha256
    if artifact.path != f"{FOLDER}/{artifact.sha256}" or path.is_symlink() or path.parent.is_symlink():
        raise Withheld("It is a link, or lies outside the run's evidence.")
    if not os.path.isfile(path):
        raise Withheld("It is missing, or is not a plain file.")
    if artifact.bytes > limits.file_bytes:
        raise Withheld(f"It is over the limit of {limits.file_bytes:,} bytes for a file.")
    try:
        with path.open("rb") as file:
            content = file.read(max(artifact.bytes, 0) + 1)
    except OSError as error:
        raise Withheld(f"It cannot be read: {error.strerror}.") from None
    if (len(content), hashlib.sha256(content).hexdigest()) != (artifact.bytes, artifact.sha256):
        raise Withheld("It no longer has its recorded size and hash.")
    return content


def _packed(content: bytes, room: int, limits: Limits) -> bytes:
    if len(content) > limits.file_bytes:
        raise Withheld(f"Its redacted copy is over the limit of {limits.file_bytes:,} bytes for a file.")
    if len(content) > room:
        raise Withheld(f"It would pass the limit of {limits.experiment_bytes:,} bytes for one experiment.")
    if len(packed := gzip.compress(content, 6, mtime=0)) > limits.file_gzip_bytes:
        raise Withheld(f"Compressed, it is over the limit of {limits.file_gzip_bytes:,} bytes for a file.")
    return packed


def _stored(client: Client, path: str) -> tuple[dict[str, _Stored], int, Limits]:
    """What an earlier try left, the bytes that it takes, and the service's present limits."""
    stored, cursor = dict[str, _Stored](), None
    while True:
        page = client.fitted(reply := client.get(path, cursor=cursor, limit=1000), _Page)
        stored |= {each.sha256: each for each in page.items}
        if not (cursor := page.next_cursor):
            return stored, page.decoded_bytes, client.fitted(reply.get("limits"), Limits)


def _batches(uploads: Iterable[dict[str, Any]], limits: Limits) -> Iterator[list[dict[str, Any]]]:
    """Half of what a request may hold, so that one also fits the timeout on a slow line."""
    batch, size = list[dict[str, Any]](), 0
    for upload in uploads:
        weight = len(upload.get("gzipBase64", "")) + _ENTRY_BYTES
        if batch and (len(batch) >= limits.batch_files or size + weight > limits.batch_bytes // 2):
            yield batch
            batch, size = [], 0
        batch.append(upload)
        size += weight
    if batch:
        yield batch


def _mark(files: Iterable[File], status: Literal["saved", "unconfirmed", "not-sent"]) -> None:
    for file in files:
        file.status = status
