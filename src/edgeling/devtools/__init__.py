"""Looking into a program: what it holds, how fast it is, and whether it is right."""
