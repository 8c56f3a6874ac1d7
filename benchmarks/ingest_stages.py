"""`groundwatch serve` for benchmarks.ingest, which stops at the interactions topic even on the embedded log."""

from groundwatch_service import wiring
from groundwatch_service.cli.main import main

if __name__ == "__main__":
    vars(wiring)["_PIPELINE"] = ()  # The roles that may not be left out, since their data would be stranded.
    main()
