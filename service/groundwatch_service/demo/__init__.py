"""A small RAG app that goes wrong while groundwatch watches."""
