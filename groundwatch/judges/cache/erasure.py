"""Removes the cached verdicts of a trace, a session or a user."""

import hashlib

from groundwatch.errors import ServerUnavailable, SettingsError
from groundwatch.records import Interaction

PREFIX = "groundwatch:cache:1"
FIELDS = ("trace_id", "session_id", "user_id")
TOMBSTONE_SECONDS = 35 * 86_400
"""Longer than a topic or the store keeps text by default, so neither a replay nor a backfill brings a verdict back."""

_FORGET = """
redis.call('SET', KEYS[2], 1, 'EX', ARGV[1])
local removed = 0
for _, entry in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1)) do removed = removed + redis.call('DEL', entry) end
redis.call('DEL', KEYS[1])
return removed
"""


def owners_of(interaction: Interaction) -> list[str]:
    return [_owner(field, value) for field in FIELDS if (value := getattr(interaction, field))]


def forget(redis_url: str, field: str, value: str) -> int:
    """Returns how many verdicts were removed. Work that is still queued for this id is not cached either."""
    import redis

    from groundwatch.limiter.redis_link import BAD_URL

    if field not in FIELDS:
        raise ValueError(f"field must be one of {FIELDS}")
    owner = _owner(field, value)
    try:
        with redis.Redis.from_url(redis_url, socket_timeout=30, socket_connect_timeout=5) as client:
            return int(client.execute_command("EVAL", _FORGET, 2, owner, f"{owner}:erased", TOMBSTONE_SECONDS))
    except ValueError:
        raise SettingsError(BAD_URL) from None
    except redis.RedisError as error:
        raise ServerUnavailable(f"The cache in Redis was not erased: {error}") from error


def _owner(field: str, value: str) -> str:
    name = f"{field}={value.lower() if field == 'trace_id' else value}"
    return f"{PREFIX}:owner:{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:32]}"
