"""The judge that runs small models on this machine."""
