"""`edgeling.language.export`"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ..errors import ExportError

if TYPE_CHECKING:
    from ..compiler import Program
    from ..quantize.groupwise import GroupWise
    from ..targets import Target


def export(
    model: str,
    *,
    target: str | Target = "cpu",
    quantize: str | GroupWise | None = None,
    max_context: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    params: str | os.PathLike[str] | None = None,
    tokenizer: str | os.PathLike[str] | None = None,
) -> Program:
    """Compile `hf:REPO_OR_DIR`, or `llama` with a checkpoint and its params.json, as `edgeling export` does."""
    from ..models.language.compilation import compile_decoder
    from ..models.language.source import load_language_model

    if not isinstance(model, str) or not (model == "llama" or model.startswith("hf:")):
        raise ExportError(f"expected 'hf:REPO_OR_DIR' or 'llama', but got {model!r:.80}. Name the model so.")
    source = load_language_model(model, max_context, checkpoint, params, tokenizer)
    return compile_decoder(source.model, target, quantize, source.named_data)
