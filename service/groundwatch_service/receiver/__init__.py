"""Takes spans in, and answers only once they are durable."""
