"""`edgeling.language.export`"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ..catalog import DEFAULT_TARGET
from ..errors import ExportError

if TYPE_CHECKING:
    from ..compiler import Program
    from ..quantize.groupwise import GroupWise
    from ..targets import Target


def export(
    model: str,
    *,
    target: str | Target = DEFAULT_TARGET,
    quantize: str | GroupWise | None = None,
    max_context: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    params: str | os.PathLike[str] | None = None,
    tokenizer: str | os.PathLike[str] | None = None,
    cache: str | None = None,
) -> Program:
    """Compile `hf:REPO_OR_DIR`, or `llama` with a checkpoint and its params.json, as `edgeling export` does."""
    from ..exporting import Job, run_job
    from ..models.language.source import load_language_model
    from ..models.sources import ModelSpec
    from ..targets import resolve

    if not isinstance(model, str) or not (model == "llama" or model.startswith("hf:")):
        raise ExportError(f"expected 'hf:REPO_OR_DIR' or 'llama', but got {model!r:.80}. Name the model so.")
    job = Job(
        load=lambda: load_language_model(model, max_context, checkpoint, params, tokenizer, cache=cache),
        target=resolve(target),
        quantize=ModelSpec.parse(model).recipe_name(quantize) if isinstance(quantize, str) else quantize,
    )
    return run_job(job).program
