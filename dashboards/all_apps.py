"""All apps at a glance."""

from grafana_foundation_sdk.builders.dashboard import Dashboard, Row

from dashboards import parts
from dashboards.parts import SOME_APPS, figure, lines


def build() -> Dashboard:
    metrics = parts.variable("metric", "label_values(groundwatch_window_scores, metric)", several=True)
    mean = f'max by (app) (groundwatch_score_mean{{{SOME_APPS}, metric=~"$metric", window="$window"}})'
    drifting = f"sum(max by (app) (groundwatch_drift_active{{{SOME_APPS}}}))"
    learning = f'sum(1 - min by (app) (groundwatch_drift_armed{{{SOME_APPS}, metric="faithfulness"}}))'
    empty = f'sum(max by (app) (groundwatch_window_scores{{{SOME_APPS}, window="$window", status="scored"}}) == bool 0)'
    stalest = f"max(groundwatch_newest_score_age_seconds{{{SOME_APPS}}})"
    return (
        parts.board("groundwatch-apps", "All apps")
        .with_variable(parts.apps_variable())
        .with_variable(parts.window_variable())
        .with_variable(metrics)
        .with_panel(figure("Drifting", "Apps with an open incident.", "none", drifting, alarm="red"))
        .with_panel(figure("Learning", "Apps whose faithfulness cannot alarm yet.", "none", learning, alarm="orange"))
        .with_panel(figure("Unscored", "Apps with no score in the window.", "none", empty, alarm="orange"))
        .with_panel(figure("Longest without a score", "Over all apps.", "s", stalest))
        .with_panel(parts.incidents(SOME_APPS))
        .with_panel(parts.detectors(SOME_APPS).height(10))
        .with_row(Row("Means"))
        .with_panel(
            lines("$metric", "A gap is a window with no scores.", "none", {"{{app}}": mean})
            .max(1)
            .repeat("metric")
            .repeat_direction("h")
            .max_per_row(3)
        )
    )
