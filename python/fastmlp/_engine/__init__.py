"""The only user of the C++ core: architecture, parameters, optimizer state and inference."""
