"""A photo, a text or a sound goes in, and the answer comes out."""
