"""Metrics that count supported claims."""

from groundwatch.errors import NotApplicable
from groundwatch.judges.protocol import ClaimReport
from groundwatch.metrics.metric import Inquiry, Metric
from groundwatch.records import Evidence, Score


async def _check(inquiry: Inquiry, name: str, text: str) -> ClaimReport:
    inquiry.readable_context()
    if not text.strip():
        raise NotApplicable(f"There is no {name}.")
    report = await inquiry.once(name, lambda: inquiry.judge.check_claims(text, inquiry.interaction, inquiry.meter))
    if not report.claims:
        raise NotApplicable(f"The {name} makes no claims.")
    return report


def _supported_share(report: ClaimReport, name: str) -> Score:
    supported, total = sum(claim.supported for claim in report.claims), len(report.claims)
    return Score(
        status="scored",
        value=supported / total,
        reason=f"The chunks support {supported} of the {name}'s {total} claim{'s' * (total != 1)}.",
        evidence=Evidence(claims=report.claims),
    )


async def _faithfulness(inquiry: Inquiry) -> Score:
    return _supported_share(await _check(inquiry, "answer", inquiry.interaction.answer), "answer")


async def _grounded(inquiry: Inquiry) -> Score:
    report = await _check(inquiry, "answer", inquiry.interaction.answer)
    unsupported = [claim for claim in report.claims if not claim.supported]
    return Score(
        status="scored",
        value=float(not unsupported),
        reason=f"Not supported: {unsupported[0].text}" if unsupported else "The chunks support every claim.",
        evidence=Evidence(claims=unsupported or report.claims),
        probability=report.probability,
    )


async def _context_recall(inquiry: Inquiry) -> Score:
    return _supported_share(await _check(inquiry, "reference", inquiry.interaction.reference or ""), "reference")


_KEEP_TO_THE_CHUNKS = "Tell the model to answer only from the chunks and to decline otherwise, or try another model."

FAITHFULNESS = Metric(name="faithfulness", stage="generator", measure=_faithfulness, advice=_KEEP_TO_THE_CHUNKS)
GROUNDED = Metric(name="grounded", stage="generator", measure=_grounded, advice=_KEEP_TO_THE_CHUNKS)
CONTEXT_RECALL = Metric(
    name="context_recall",
    stage="retriever",
    measure=_context_recall,
    advice="Retrieve more chunks, change the chunk size, or add hybrid search.",
)
