"""Ragas on the rows of `bench`, through the endpoint and key that the backend `llm:` would use."""

import asyncio
import os
import statistics
import time
from importlib import import_module
from typing import Any

from evx.core.errors import describe, extra_missing
from evx.plugins.backends.llm import Chat
from evx.plugins.backends.remote import figure
from evx.plugins.backends.specs import setting

_READS = {
    "faithfulness": ("Faithfulness", "user_input", "response", "retrieved_contexts"),
    "answer_relevancy": ("AnswerRelevancy", "user_input", "response"),
    "context_precision": ("ContextPrecision", "user_input", "reference", "retrieved_contexts"),
    "context_recall": ("ContextRecall", "user_input", "reference", "retrieved_contexts"),
}
_FIELDS = {"user_input": "input", "response": "output", "retrieved_contexts": "contexts", "reference": "expected"}


class Ragas:
    def __init__(self, model: str) -> None:
        os.environ["RAGAS_DO_NOT_TRACK"] = "true"
        try:
            metrics, openai = import_module("ragas.metrics.collections"), import_module("openai")
        except ImportError as error:
            raise extra_missing("ragas", f"Ragas does not load: {error}.") from None
        chat = Chat(f"llm:{model}")
        self.spent = {"requests": 0, "input_tokens": 0, "output_tokens": 0}
        client = openai.AsyncOpenAI(
            base_url=chat.url.removesuffix("/chat/completions"),
            api_key=chat.headers.get("Authorization", "none").removeprefix("Bearer "),
            http_client=openai.DefaultAsyncHttpxClient(event_hooks={"response": [self._count]}),
        )
        llm = import_module("ragas.llms").llm_factory(chat.model, client=client)
        embedder = setting("BENCH_EMBEDDINGS") or "openai/" * ("/" in chat.model) + "text-embedding-3-small"
        embeddings = {"embeddings": import_module("ragas.embeddings").OpenAIEmbeddings(client=client, model=embedder)}
        self._metrics = {
            name: getattr(metrics, reads[0])(llm=llm, **(embeddings if name == "answer_relevancy" else {}))
            for name, reads in _READS.items()
        }

    async def _count(self, response: Any) -> None:
        await response.aread()
        usage = response.json().get("usage") if response.is_success else None
        self.spent["requests"] += 1
        self.spent["input_tokens"] += figure(usage, "prompt_tokens") or 0
        self.spent["output_tokens"] += figure(usage, "completion_tokens") or 0

    def measured(self, rows: list[dict[str, Any]], concurrency: int) -> dict[str, Any]:
        scores: dict[str, list[float]] = {name: [] for name in _READS}
        errors, turn, started = set[str](), asyncio.Semaphore(concurrency), time.perf_counter()

        async def score(name: str, row: dict[str, Any]) -> None:
            async with turn:
                try:
                    found = await self._metrics[name].ascore(**{key: row[_FIELDS[key]] for key in _READS[name][1:]})
                    scores[name] += [float(found.value)] if found.value == found.value else []
                except Exception as error:  # Ragas raises whatever its model's client does.
                    errors.add(describe(error)[:200])

        async def score_all() -> None:
            await asyncio.gather(*(score(name, row) for row in rows for name in _READS))

        asyncio.run(score_all())
        means = {name: statistics.fmean(each) if each else None for name, each in scores.items()}
        return self.spent | {
            "wall_ms": (time.perf_counter() - started) * 1000,
            "mean": means,
            "errors": sorted(errors)[:5],
        }
