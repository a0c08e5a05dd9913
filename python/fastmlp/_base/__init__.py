"""Argument checks, types and other small things that all the rest uses."""
