"""Looking at a network: summary, diagnosis and pictures."""
