"""How a stage of the compiler gives up."""


class Unsupported(Exception):
    """Its text is the cause, as a clause. `compile_tokenizer` adds the cure, and raises an `ExportError`."""
