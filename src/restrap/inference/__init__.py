"""From replicates to answers: summaries, ties, intervals and p-values."""
