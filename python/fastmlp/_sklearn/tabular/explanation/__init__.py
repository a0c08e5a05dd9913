"""What a fitted tabular model has learned: each column's part in it, and a summary."""
