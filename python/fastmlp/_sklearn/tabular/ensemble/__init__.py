"""Trains networks on folds of the encoded table, and blends them."""
