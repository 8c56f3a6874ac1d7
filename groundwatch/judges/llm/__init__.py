"""The judge that asks an OpenAI-compatible endpoint."""
