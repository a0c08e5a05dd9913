"""One module for each way to read a column: what it accepts, and when a column calls for it."""
