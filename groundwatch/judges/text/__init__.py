"""Reading text without a model: sentences, claims, refusals, words and languages."""
