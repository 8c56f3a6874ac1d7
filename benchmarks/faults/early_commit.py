"""The groundwatch command with a scorer that commits what it has only read: the fault that the run must catch."""

from groundwatch_consumers.scorer.stage import _Worker
from groundwatch_consumers.topics.protocol import Checkpoint
from groundwatch_service.cli.main import main

_advance = _Worker.advance


def _advance_and_commit_early(self: _Worker, caught_up_at: float | None) -> Checkpoint | None:
    _advance(self, caught_up_at)
    return None if self._next_offset is None else Checkpoint(self._next_offset, self._next_offset)


if __name__ == "__main__":
    _Worker.advance = _advance_and_commit_early  # type: ignore[method-assign]
    main()
