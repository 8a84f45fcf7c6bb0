"""Each peer as its own documentation would have it written. All but Faust run in a venv of their own."""
