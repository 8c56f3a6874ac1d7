"""The stages between the topics: assembler, scorer and monitor."""
