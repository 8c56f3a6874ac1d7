"""Reading the chunks and the question out of a filled-in prompt template."""
