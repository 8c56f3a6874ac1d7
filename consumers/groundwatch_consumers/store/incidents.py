"""Reading what the monitor has concluded, and asking it to accept an incident."""

from sqlalchemy import Connection, select

from groundwatch.monitoring.records import Incident, Reading
from groundwatch_consumers.store.documents import READINGS
from groundwatch_consumers.store.tables import acceptances, incidents, readings
from groundwatch_consumers.store.upserts import upsert


def list_incidents(connection: Connection, *, app: str | None = None, status: str | None = None) -> list[Incident]:
    """Newest first."""
    query = select(incidents.c.incident).order_by(incidents.c.detected_at.desc())
    if app is not None:
        query = query.where(incidents.c.app == app)
    if status is not None:
        query = query.where(incidents.c.status == status)
    return [Incident.model_validate_json(found) for found in connection.scalars(query)]


def find_incident(connection: Connection, incident_id: str) -> Incident | None:
    found = connection.scalar(select(incidents.c.incident).where(incidents.c.id == incident_id))
    return None if found is None else Incident.model_validate_json(found)


def readings_by_app(connection: Connection) -> dict[str, list[Reading]]:
    return {app: READINGS.validate_json(found) for app, found in connection.execute(select(readings))}


def request_acceptance(connection: Connection, app: str) -> None:
    """The monitor that owns the app carries it out."""
    upsert(connection, acceptances, [{"app": app}])


def pending_acceptances(connection: Connection) -> list[str]:
    return list(connection.scalars(select(acceptances.c.app)))
