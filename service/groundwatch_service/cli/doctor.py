"""`groundwatch doctor`."""

import json
from typing import Annotated

from typer import Exit, Option

from groundwatch_service.cli import flags


def command(
    data: flags.Data = None,
    kafka: flags.Kafka = None,
    database: flags.Database = None,
    roles: Annotated[str | None, Option(help="Check only what these roles need.")] = None,
    judge: flags.JudgeKind = None,
    model: flags.Model = None,
    redis: flags.Redis = None,
    as_json: flags.Json = False,
    config: flags.Config = None,
) -> None:
    """Check the settings, broker, store, Redis and judges, and list every host that text can go to."""
    from groundwatch_service.doctor import destinations, examine
    from groundwatch_service.logs import configure_logging
    from groundwatch_service.settings.loading import load_settings

    settings = load_settings(
        config, data=data, kafka=kafka, database=database, roles=roles, judge=judge, model=model, redis=redis
    )
    configure_logging("error")
    exit_status = 0
    for finding in examine(settings):
        exit_status = exit_status or finding.exit_status
        if as_json:
            print(json.dumps({"check": finding.check, "ok": finding.ok, "detail": finding.detail, "fix": finding.fix}))
        else:
            print(f"{'ok' if finding.ok else 'FAILED':7}{finding.check}: {finding.detail}", flush=True)
            if finding.fix:
                print(f"{'':7}{finding.fix}")

    hosts = list(destinations(settings))
    if as_json:
        print(json.dumps({"text_can_go_to": [host._asdict() for host in hosts]}))
    else:
        print("\nTrace text can go to:" if hosts else "\nTrace text goes to no other host.")
        for host, gets in hosts:
            print(f"  {host} ({gets})")
    raise Exit(exit_status)
