"""Models that read one thing and write a text about it, as T5, BART and Whisper do, from transformers' own code."""
