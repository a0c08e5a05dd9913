"""Reads a raw table's columns, and turns them into the features that networks take."""
