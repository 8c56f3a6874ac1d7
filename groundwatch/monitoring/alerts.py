"""What people are told, in words. An alert holds no trace text."""

from typing import Literal

from groundwatch.monitoring.diagnosis import describe
from groundwatch.monitoring.records import Incident, Reading, Severity
from groundwatch.records import Record


class Alert(Record):
    kind: Literal["drift", "floor", "blind"]
    status: Literal["firing", "resolved"]
    severity: Severity
    app: str
    title: str
    text: str
    incident: Incident | None = None


def incident_alert(incident: Incident) -> Alert:
    app, diagnosis = incident.app, incident.diagnosis
    if incident.status == "open":
        title = f"{app} drifts: {describe(incident.shifts[:1])}"
        cause = f"Likely cause: {diagnosis.cause}. " if diagnosis and diagnosis.cause != "unknown" else ""
        text = f"{cause}{diagnosis.explanation} {diagnosis.advice}".strip() if diagnosis else ""
    else:
        title = f"{app} has recovered" if incident.status == "recovered" else f"The new level of {app} was accepted"
        text = f"The incident was: {describe(incident.shifts)}."
    status: Literal["firing", "resolved"] = "firing" if incident.status == "open" else "resolved"
    return Alert(
        kind="drift", status=status, severity=incident.severity, app=app, title=title, text=text, incident=incident
    )


def floor_alert(app: str, reading: Reading) -> Alert:
    return Alert(
        kind="floor",
        status="firing" if reading.below_floor else "resolved",
        severity=reading.severity,
        app=app,
        title=f"{app}: {reading.metric} is {'below' if reading.below_floor else 'no longer below'} its floor",
        text=f"Its recent mean is {reading.current:.2f}"
        + (f"; the floor is {reading.floor}." if reading.floor else "."),
    )
