"""Rows that are not independent: copies, and the rows of one entity."""
