"""The pipeline and its cost."""

from grafana_foundation_sdk.builders.dashboard import Dashboard, Row
from grafana_foundation_sdk.builders.timeseries import Panel

from dashboards import parts
from dashboards.parts import SOME_APPS, figure, lines, rate, stacked

_PROJECTED = f"max by (app, metric) (groundwatch_judge_projected_monthly_cost{{{SOME_APPS}}})"


def build() -> Dashboard:
    lag = "max(groundwatch_consumer_lag_seconds)"
    dead = "max(increase(groundwatch_dead_letters_total[$__range]))"
    spent = f"sum(max by (app, metric) (increase(groundwatch_judge_cost_total{{{SOME_APPS}}}[$__range])))"
    board = (
        parts.board("groundwatch-pipeline", "Pipeline and cost")
        .with_variable(parts.apps_variable())
        .with_panel(figure("Lag", "Of the stage that is furthest behind.", "s", lag))
        .with_panel(figure("Dead letters", "In the time range.", "none", dead, alarm="orange").decimals(0))
        .with_panel(figure("Spent", "In the time range, by the prices in the settings.", "currencyUSD", spent))
        .with_panel(figure("Projected month", "At the pace of the last 24 hours.", "currencyUSD", f"sum({_PROJECTED})"))
    )
    for title, panels in {"Funnel": _funnel(), "Stages": _stages(), "Judge": _judge(), "Cost": _cost()}.items():
        board.with_row(Row(title))
        for panel in panels:
            board.with_panel(panel)
    return board


def _funnel() -> list[Panel]:
    traces = {"{{outcome}}": rate("traces_total", "outcome", "app, outcome")}
    interactions = {"{{outcome}}": rate("interactions_total", "outcome", "app, outcome")}
    dropped = {
        "{{reason}} records": rate("dropped_records_total", "reason", "reason", where=""),
        "{{reason}} spans": rate("dropped_spans_total", "reason", "app, reason"),
        "refused requests: {{reason}}": _own_rate("receiver_refused_requests_total", "reason"),
    }
    return [
        stacked(lines("Traces", "Sampled, or why not.", "cps", traces)),
        stacked(lines("Interactions", "What became of those that were sampled.", "cps", interactions)),
        lines("Dropped", "What never became part of a trace.", "cps", dropped),
    ]


def _stages() -> list[Panel]:
    seconds = {"{{stage}}": "max by (stage) (groundwatch_consumer_lag_seconds)"}
    records = {"{{stage}}": "sum by (stage) (groundwatch_consumer_lag_records)"}
    errors = {"{{stage}}: {{kind}}": _own_rate("consumer_errors_total", "stage, kind")}
    return [
        lines("Lag in time", "Of the partition that is furthest behind.", "s", seconds),
        lines("Lag in records", "Over all partitions.", "short", records),
        lines("Errors", "Failures that a stage survived.", "cps", errors),
    ]


def _judge() -> list[Panel]:
    calls = {
        "calls": rate("judge_calls_total", "", "app, metric"),
        "answered 429": rate("judge_rate_limited_total", "", "app, metric"),
    }
    waiting = {"{{app}}": rate("limiter_wait_seconds_total", "app", "app, metric")}
    failures = {
        "failed: {{metric}}": rate("scores_total", "metric", "app, metric", f'{SOME_APPS}, status="failed"'),
        "outage: {{cause}}": rate("judge_outages_total", "cause", "app, cause"),
    }
    return [
        lines("Calls", "To the provider. The local judge makes none.", "reqps", calls),
        lines("Limiter wait", "Seconds waited each second: the mean number of calls that wait.", "short", waiting),
        lines("Failures", "Scores with no usable verdict, and attempts that met an outage.", "cps", failures),
    ]


def _cost() -> list[Panel]:
    tokens = {"{{kind}}": f"60 * {rate('judge_tokens_total', 'kind', 'app, metric, kind')}"}
    hourly = {"{{metric}}": f"3600 * {rate('judge_cost_total', 'metric', 'app, metric')}"}
    monthly = {"{{app}}": f"sum by (app) ({_PROJECTED})"}
    return [
        stacked(lines("Tokens a minute", "As the provider reports them.", "short", tokens)),
        stacked(lines("Cost an hour, by metric", "By the prices in the settings.", "currencyUSD", hourly)),
        stacked(lines("Projected month, by app", "At the pace of the last 24 hours.", "currencyUSD", monthly)),
    ]


def _own_rate(name: str, by: str) -> str:
    """Of a counter that each process keeps for itself."""
    return f"sum by ({by}) (rate(groundwatch_{name}[$__rate_interval]))"
