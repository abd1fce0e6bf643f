"""For each built-in delegate, a module whose `plugin()` gives the library that runs it on this machine."""
