"""What the demo shows in the terminal. All of it comes from the server's own API."""

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from groundwatch_service.api.app_models import App, MetricState
from groundwatch_service.api.incidents import IncidentReport

_BAR = 10


def scoreboard(app: App | None, sent: int) -> RenderableType:
    caption = f"{sent} questions asked, {app.funnel.scored if app else 0} answers judged"
    table = Table("stage", "metric", "mean", "", "baseline", "detector", box=None, caption=caption)
    for metric in app.metrics if app else ():
        reading = metric.reading
        mean, drifting = _rolling_mean(metric), bool(reading and reading.state == "drifting")
        state: str = reading.state if reading else ""
        if reading and reading.state == "learning":
            state += f" {reading.scores}/{reading.scores_to_arm}"
        table.add_row(
            metric.stage,
            metric.metric,
            _figure(mean),
            Text(("█" * round((mean or 0) * _BAR)).ljust(_BAR, "·"), "red" if drifting else "cyan"),
            _figure(reading.baseline if reading else None),
            Text(state, "bold red" if drifting else ""),
        )
    return table


def score_line(app: App) -> Text:
    """For a log, where nothing can be redrawn."""
    means = "  ".join(f"{metric.metric} {_figure(_rolling_mean(metric))}" for metric in app.metrics)
    return Text(f"{app.funnel.scored:4} judged  {means}")


def alert(incident: IncidentReport, url: str) -> RenderableType:
    parts: list[RenderableType] = [
        Text(f"{shift.metric}: {shift.baseline:.2f} → {shift.current:.2f} over {shift.samples} scores", "bold")
        for shift in incident.shifts
    ]
    if diagnosis := incident.diagnosis:
        parts += ["", Text(f"Likely cause: {diagnosis.cause}", "bold"), Text(diagnosis.explanation)]
        parts.append(Text(diagnosis.advice))
    parts += ["", _evidence(incident), "", Text(f"{url}/incidents/{incident.id}")]
    return Panel(Group(*parts), title=Text(f"Drift alert: {incident.app}"), border_style="red")


def _evidence(incident: IncidentReport) -> RenderableType:
    table = Table("An unsupported claim", "The chunks that the generator was given", box=None, pad_edge=False)
    for item in incident.worst:
        score = item.scores.get("faithfulness")
        if unsupported := [claim for claim in (score and score.evidence.claims) or () if not claim.supported]:
            weakest = min(unsupported, key=lambda claim: claim.probability or 0)
            claim = Text.assemble(
                (weakest.text, "bold red"),
                f"\n{weakest.reason}\n\nQuery: {item.query}\nAnswer: {item.answer}",
            )
            chunks = "\n\n".join(f"{rank}. {chunk.text}" for rank, chunk in enumerate(item.chunks, 1))
            table.add_row(claim, Text(chunks))
            return table
    return Text("None of the worst answers holds an unsupported claim.")


def _rolling_mean(metric: MetricState) -> float | None:
    return metric.reading.current if metric.reading and metric.reading.current is not None else metric.mean


def _figure(value: float | None) -> str:
    return "–" if value is None else f"{value:.2f}"
