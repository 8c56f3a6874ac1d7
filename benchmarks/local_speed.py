"""The local judge's CPU and memory beside the plain recipe: `python -m benchmarks.local_speed LABELLED_FOLDER [ROWS]`.

The plain recipe is the same NLI model in float PyTorch, on three evidence sentences, one sentence of the answer a call.
Loading is left out of the times. They are taken row by row in turn, so that a busy machine slows both alike.
"""

import asyncio
import random
import resource
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from benchmarks.local_data import Row, read_rows
from groundwatch.judges.local.judge import LocalJudge
from groundwatch.judges.local.options import LocalOptions
from groundwatch.judges.text.claims import statements
from groundwatch.judges.text.sentences import read_sentences
from groundwatch.judges.text.words import content_keys
from groundwatch.metrics.catalog import ONLINE
from groundwatch.metrics.claims import FAITHFULNESS
from groundwatch.metrics.metric import Metric
from groundwatch.metrics.scoring import score_interaction
from groundwatch.records import Chunk, Interaction


def plain_recipe(name: str) -> Callable[[Row], None]:
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    torch.set_num_threads(1)
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32).eval()

    def check(row: Row) -> None:
        keys = {each.text: set(content_keys(each.text)) for chunk in row["chunks"] for each in read_sentences(chunk)}
        for claim in statements(row["answer"]):
            wanted, evidence = set(content_keys(claim.text)), list[str]()
            while len(evidence) < 3 and (gains := {text: len(wanted & keys[text]) for text in keys}):
                best = max(gains, key=gains.__getitem__)
                if evidence and not gains[best]:
                    break
                evidence.append(best)
                wanted -= keys[best]
            with torch.inference_mode():
                model(**tokenizer(" ".join(evidence), claim.text, return_tensors="pt", truncation=True))

    return check


def score(judge: LocalJudge, metrics: Sequence[Metric], row: Row) -> None:
    chunks = [Chunk(text=text) for text in row["chunks"]]
    scores = asyncio.run(
        score_interaction(Interaction(query=row["query"], chunks=chunks, answer=row["answer"]), metrics, judge)
    )
    if failed := [each.reason for each in scores.values() if each.status == "failed"]:
        raise RuntimeError(failed)


def main(folder: Path, count: int) -> None:
    everything, draw = read_rows(folder, "ragtruth_qa"), random.Random(0)
    warm_up, *rows = draw.sample(everything, count + 1)
    options = LocalOptions(device="cpu")
    judge = LocalJudge(options)
    asyncio.run(judge.start())
    for row in (warm_up, *read_rows(folder, "nomiracl")[:2], *read_rows(folder, "mtrag")[:2]):
        score(judge, ONLINE, row)
    print(f"peak memory with the default metrics: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB")

    plain, faithfulness = plain_recipe(options.models.entailment), partial(score, judge, [FAITHFULNESS])
    plain(warm_up)
    spent: dict[str, float] = defaultdict(float)
    for row in rows:
        others = sorted({text for other in everything if other["query"] != row["query"] for text in other["chunks"]})
        tenfold = row | {"chunks": row["chunks"] + draw.sample(others, 9 * len(row["chunks"]))}
        for name, work, given in (
            ("plain", plain, row),
            ("ours", faithfulness, row),
            ("tenfold", faithfulness, tenfold),
        ):
            started = time.process_time()
            work(given)
            spent[name] += time.process_time() - started
    print(", ".join(f"{name} {seconds / count:.2f}" for name, seconds in spent.items()), "CPU seconds an answer")
    print(f"faithfulness over the plain recipe: {spent['ours'] / spent['plain']:.2f}, target 0.33")
    print(f"ten times the chunks: {spent['tenfold'] / spent['ours']:.2f} times the CPU, target 2")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 40)
