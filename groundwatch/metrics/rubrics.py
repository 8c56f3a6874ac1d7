"""Users' own metrics, written as a rubric in the settings."""

from groundwatch.errors import NotApplicable
from groundwatch.metrics.metric import Inquiry, Metric
from groundwatch.metrics.options import RubricOptions
from groundwatch.records import Score


def rubric_metric(name: str, options: RubricOptions) -> Metric:
    async def measure(inquiry: Inquiry) -> Score:
        if "chunks" in options.fields:
            inquiry.readable_context()
        if "reference" in options.fields and not inquiry.interaction.reference:
            raise NotApplicable("There is no reference.")
        ruling = await inquiry.judge.apply_rubric(
            options.rubric, list(options.fields), inquiry.interaction, inquiry.meter
        )
        return Score(status="scored", value=float(ruling.holds), reason=ruling.reason)

    return Metric(name=name, stage=options.stage, measure=measure)
