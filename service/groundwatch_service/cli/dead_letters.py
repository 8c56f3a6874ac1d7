"""`groundwatch dead-letters`."""

import json
import sys
from contextlib import closing
from datetime import UTC, datetime
from typing import Annotated

from typer import Argument, Option

from groundwatch.errors import InputError
from groundwatch_service.cli import flags


def command(
    ids: Annotated[list[str] | None, Argument(help="Only these, as the list names them.", metavar="[ID]...")] = None,
    replay: Annotated[bool, Option("--replay", help="Send them back to their topics.")] = False,
    data: flags.Data = None,
    kafka: flags.Kafka = None,
    as_json: flags.Json = False,
    config: flags.Config = None,
) -> None:
    """List the records that could not be read, or replay them once the cause is mended."""
    from groundwatch_consumers.dead_letters import read_dead_letters
    from groundwatch_consumers.topics.opening import open_existing_topics
    from groundwatch_service.settings.loading import load_settings

    settings = load_settings(config, data=data, kafka=kafka)
    found = set()
    with closing(open_existing_topics(settings.kafka, settings.data)) as topics:
        for letter in read_dead_letters(topics):
            if ids and letter.id not in ids:
                continue
            found.add(letter.id)
            if replay:
                topics.publish([letter.original]).result()
            when = datetime.fromtimestamp(letter.time, UTC).isoformat(timespec="seconds")
            size = len(letter.original.value)
            if as_json:
                print(json.dumps({"id": letter.id, "time": when, "bytes": size, "cause": letter.cause}))
            else:
                print(f"{letter.id}  {when}  {size:,} bytes  {letter.cause}")
    print(f"Dead letters{' replayed' * replay}: {len(found)}.", file=sys.stderr)
    if unknown := sorted(set(ids or ()) - found):
        raise InputError(f"There is no dead letter {', '.join(unknown)}.")
