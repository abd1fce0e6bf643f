"""A program and the runtime as sources for a microcontroller, and as an image for a simulator. None needs torch."""
