"""Describes what the installed Edgeling offers to programs: its commands, their JSON, and its Python names."""

import dataclasses
import importlib
import inspect
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import typer
from cli.commands import COLOURS, MODELS, edgeling, paint
from harness import built
from language.tiny import save_meta, save_tokenizer

from edgeling.cli.app import app

PUBLIC_MODULES = (
    "",
    ".devices",
    ".devtools",
    ".ir",
    ".ir.patterns",
    ".language",
    ".partition",
    ".quantize",
    ".runtime",
    ".targets",
    ".tasks",
    ".testing",
    ".tokenizing",
)
PUBLIC_METHODS = ("__call__", "__enter__", "__iter__", "__next__")
REQUIRED = "(required)"


def commands():
    """For each command, its arguments in order and its options by each of their spellings."""
    root = typer.main.get_command(app)
    return {name: _parameters(command) for name, command in {"": root, **root.commands}.items()}


def _parameters(command):
    found = {}
    for position, parameter in enumerate(command.params):
        is_option = parameter.param_type_name == "option"
        spellings = [*parameter.opts, *parameter.secondary_opts] if is_option else [f"argument {position}"]
        is_flag = bool(getattr(parameter, "is_flag", False))
        takes = "nothing" if is_flag else "many" if parameter.multiple or parameter.nargs != 1 else "one"
        default = REQUIRED if parameter.required else repr(parameter.default)
        found |= dict.fromkeys(spellings, f"takes {takes}, default {default}")
    return found


def runner_flags():
    usage = subprocess.run([built("native/edgeling-run"), "--help"], capture_output=True, text=True)
    return sorted(set(re.findall(r"--[a-z][a-z-]*", usage.stdout + usage.stderr)))


def python_names():
    """Each public name, with its parameters if it can be called and None otherwise."""
    found = {}
    for suffix in PUBLIC_MODULES:
        module = importlib.import_module(f"edgeling{suffix}")
        for name in module.__all__:
            found[f"{module.__name__}.{name}"] = _signature(getattr(module, name))
            found |= {f"{module.__name__}.{name}.{key}": item for key, item in _members(getattr(module, name)).items()}
    return found


def _members(kind):
    if not inspect.isclass(kind):
        return {}
    own = {name for base in kind.__mro__ if base.__module__.startswith("edgeling") for name in vars(base)}
    own |= {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    public = sorted(name for name in own if not name.startswith("_") or name in PUBLIC_METHODS)
    members = {name: getattr(kind, name, None) for name in public}
    return {name: _signature(member) if callable(member) else None for name, member in members.items()}


def _signature(item):
    """A list of "kind name default" for a function or a class."""
    if not (inspect.isroutine(item) or inspect.isclass(item)) or getattr(item, "_is_protocol", False):
        return None
    try:
        parameters = inspect.signature(item).parameters.values()
    except ValueError:  # An exception that keeps the built-in constructor.
        return None
    return [f"{each.kind.name} {each.name} {_default(each)}" for each in parameters]


def _default(parameter):
    if parameter.default is parameter.empty:
        return "" if parameter.kind.name.startswith("VAR_") else REQUIRED
    is_plain = isinstance(parameter.default, bool | int | float | str | tuple | None)
    return repr(parameter.default) if is_plain else type(parameter.default).__name__


def key_paths(value, path=""):
    """As "results[].classes[].label: str". Keys that are operators' names are data, and are left out."""
    if isinstance(value, dict):
        found = (key_paths(item, f"{path}.{key}") for key, item in value.items() if "::" not in key)
    elif isinstance(value, list):
        found = (key_paths(item, f"{path}[]") for item in value)
    else:
        kind = "number" if type(value) in (int, float) else type(value).__name__
        return {path} if value is None else {path, f"{path}: {kind}"}
    return {path}.union(*found)


def _write_inputs(folder):
    (folder / "models.py").write_text(MODELS)
    for label, colour in enumerate(COLOURS):
        paint(folder / "val" / str(label) / "image.png", colour)
    return f"{folder}/models.py:colours", folder / "val", folder / "val/0/image.png"


def classifier_results(folder):
    model, images, image = _write_inputs(folder)
    file, bundle = folder / "m.pte", folder / "m.bpte"
    yield "export", edgeling("export", model, "-o", file, "--check", "--bundle", "--record")
    yield "failed export", edgeling("export", f"{folder}/models.py:drifting", "-o", folder / "d.pte", "--check", code=1)
    yield "run", edgeling("run", file, image, "-o", folder / "outputs.npz")
    yield "verify", edgeling("verify", bundle)
    yield "eval", edgeling("eval", file, images)
    yield "bench", edgeling("bench", file, "--runs", 2, "--against-pytorch", model)
    yield "profile", edgeling("profile", file, image, "--runs", 2, "--reference", model)
    yield "refusal", edgeling("run", folder / "missing.pte", image, code=2)

    np.zeros((2, 3, 16, 16), np.float32).tofile(folder / "x.raw")
    (folder / "list.txt").write_text("x.raw\n")
    runner = [built("native/edgeling-run"), file, "--inputs", "list.txt", "--output", "out", "--runs", "2", "--profile"]
    subprocess.run(runner, cwd=folder, check=True, capture_output=True)
    yield "runner", json.loads((folder / "out/report.json").read_text())

    int8 = ("--quantize", "int8", "--calibration", images)
    yield "int8 export", edgeling("export", model, "-o", file, *int8, "--check", "--bundle")
    yield "int8 verify", edgeling("verify", bundle)
    edgeling("export", f"{folder}/models.py:pair", "-o", file)
    yield "inspect", edgeling("inspect", file)


def language_results(folder):
    files, file = save_meta(folder), folder / "lm.pte"
    save_tokenizer(folder)
    model = ("llama", "--checkpoint", files["checkpoint"], "--params", files["params"], "--tokenizer", folder)
    yield "export", edgeling("export", *model, "--max-context", 32, "--quantize", "int8", "--check", "-o", file)
    yield "generate", edgeling("generate", file, "--prompt", "The", "--max-tokens", 3)
    yield "inspect", edgeling("inspect", file)
    yield "bench", edgeling("bench", file, "--runs", 2)


def delegate_results(folder):
    model, *_ = _write_inputs(folder)
    yield "export", edgeling("export", model, "--target", "apple", "--skip-op", "conv2d", "-o", folder / "m.pte")


def firmware_results(folder):
    model, images, _ = _write_inputs(folder)
    file, int8 = folder / "m.pte", ("--quantize", "int8", "--calibration", images)
    yield "export", edgeling("export", model, "--target", "xtensa", *int8, "--check", "-o", file)
    yield "firmware", edgeling("firmware", file, "-o", folder / "firmware")
    yield "bench", edgeling("bench", file, "--device", "qemu-xtensa")


SCENARIOS = {
    "classifier": classifier_results,
    "language": language_results,
    "delegate": delegate_results,
    "firmware": firmware_results,
}


def json_keys(scenario: str, folder: Path):
    return {command: sorted(key_paths(result)) for command, result in SCENARIOS[scenario](folder)}
