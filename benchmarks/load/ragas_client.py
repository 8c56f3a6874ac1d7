"""Scores a file of traces with Ragas's three metrics for each line of input, and prints the CPU seconds of each round.

It runs with Ragas's packages in place of this project's.
"""

import asyncio
import json
import math
import sys
import time
from pathlib import Path
from typing import Any

from openai import AsyncOpenAI
from ragas.embeddings import OpenAIEmbeddings
from ragas.llms import llm_factory
from ragas.metrics.collections import AnswerRelevancy, ContextPrecisionWithoutReference, Faithfulness

JOBS_AT_ONCE = 16


async def score_rounds(rows: list[dict[str, Any]]) -> None:
    client = AsyncOpenAI()
    llm = llm_factory("gpt-4o-mini", client=client)
    relevancy = AnswerRelevancy(llm=llm, embeddings=OpenAIEmbeddings(client=client))
    with_chunks = [Faithfulness(llm=llm), ContextPrecisionWithoutReference(llm=llm)]
    slots = asyncio.Semaphore(JOBS_AT_ONCE)

    async def score(metric: Any, row: dict[str, Any]) -> None:
        chunks = {} if metric is relevancy else {"retrieved_contexts": row["chunks"]}
        async with slots:
            result = await metric.ascore(user_input=row["query"], response=row["answer"], **chunks)
        if math.isnan(result.value):
            raise RuntimeError(f"Ragas gave no {metric.name}.")

    for _ in sys.stdin:
        before = time.process_time()
        await asyncio.gather(*(score(metric, row) for row in rows for metric in (relevancy, *with_chunks)))
        print(time.process_time() - before, flush=True)


if __name__ == "__main__":
    asyncio.run(score_rounds([json.loads(line) for line in Path(sys.argv[1]).read_bytes().splitlines()]))
