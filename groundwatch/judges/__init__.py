"""What gives verdicts: the protocol, the cache, and the two judges."""
