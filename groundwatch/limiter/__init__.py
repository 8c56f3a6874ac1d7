"""One provider quota, shared in a process or through Redis."""
