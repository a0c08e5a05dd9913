"""What callers pass as data: arrays, frames, data sets, selections of rows, splits and streams."""
