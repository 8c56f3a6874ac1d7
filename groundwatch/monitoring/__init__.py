"""Windows, drift detection, incidents and diagnosis. No I/O."""
