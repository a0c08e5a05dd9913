"""The one description that every model is lowered to, and every format is written from."""
