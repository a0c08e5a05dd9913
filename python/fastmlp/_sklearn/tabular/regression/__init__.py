"""What only a regressor needs: links, wild targets, trends and the distribution of errors."""
