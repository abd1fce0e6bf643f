"""The latency tables and their chart."""

from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from benchmarks.engines import ENGINES, OURS
from benchmarks.method import table

TITLES = dict(zip(ENGINES, ("Edgeling", "ExecuTorch", "ONNX Runtime", "OpenVINO", "ncnn"), strict=True))
COLOURS = dict(zip(ENGINES, ("#d1495b", "#c5cad3", "#8d99ae", "#4f6d8f", "#2b2d42"), strict=True))


@dataclass(frozen=True)
class Timing:
    model: str
    gmac: float
    peak: float
    """GMAC/s of one core, at this precision."""
    precision: str
    threads: int
    engine: str
    variant: str
    ms: float | None
    sqnr: float | None
    failure: str | None


Panel = dict[str, dict[str, Timing]]  # By model, then by engine.


def panels(timings: list[Timing]) -> dict[str, Panel]:
    """Each engine's fastest variant, for each precision and thread count."""
    best: dict[str, Panel] = {}
    for timing in sorted(timings, key=lambda t: (t.precision, t.threads)):
        title = f"{timing.precision}, {timing.threads} thread{'s' if timing.threads > 1 else ''}"
        row = best.setdefault(title, {}).setdefault(timing.model, {})
        held = row.get(timing.engine)
        if held is None or (timing.ms and (not held.ms or timing.ms < held.ms)):
            row[timing.engine] = timing
    return best


def fastest_peer(row: dict[str, Timing]) -> float | None:
    return min((timing.ms for name, timing in row.items() if name != OURS and timing.ms), default=None)


def markdown(timings: list[Timing]) -> str:
    text = "Median milliseconds, and SQNR against eager PyTorch. Speed-up is over the fastest peer.\n"
    for precision, peak in {timing.precision: timing.peak for timing in timings}.items():
        text += f"One core peaks at {peak:.0f} GMAC/s in {precision}.\n"
    if any(timing.precision == "int8" for timing in timings):
        text += "ncnn has no int8 figures: its wheel lacks the quantization tools.\n"
    for title, panel in panels(timings).items():
        text += f"\n### {title}\n\n{_panel_table(panel)}"
    failures = dict.fromkeys(
        f"- {t.model}, {TITLES[t.engine]} {t.variant}: {t.failure}\n" for t in timings if t.failure
    )
    return text + ("\nNot timed:\n\n" + "".join(failures) if failures else "")


def _panel_table(panel: Panel) -> str:
    engines = [name for name in ENGINES if any(name in row for row in panel.values())]
    rows, ratios = [], []
    for model, row in panel.items():
        ours, peer = row.get(OURS), fastest_peer(row)
        ratio = rate = ""
        if ours and ours.ms:
            rate = f"{ours.gmac / ours.ms * 1e3 / (ours.peak * ours.threads):.0%}"
            if peer:
                ratios.append(peer / ours.ms)
                ratio = f"{ratios[-1]:.2f}"
        rows.append([model, *(_cell(row.get(name)) for name in engines), ratio, rate])
    if ratios:
        rows.append([f"geometric mean of {len(ratios)}", *[""] * len(engines), f"{geometric_mean(ratios):.2f}", ""])
    return table(["Model", *(TITLES[name] for name in engines), "Speed-up", "Of peak"], rows)


def _cell(timing: Timing | None) -> str:
    if timing is None:
        return ""
    return f"{timing.ms:.2f} ({timing.sqnr:.0f} dB)" if timing.ms else "failed"


def chart(timings: list[Timing], path: Path) -> None:
    """Speed relative to the fastest peer, one panel per precision and thread count."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    drawn = panels(timings)
    if not drawn:
        return
    figure = Figure(figsize=(9, 0.5 + 2.1 * len(drawn)), layout="constrained")
    width = 0.8 / len(ENGINES)
    for axes, (title, panel) in zip(figure.subplots(len(drawn), squeeze=False)[:, 0], drawn.items(), strict=True):
        for position, row in enumerate(panel.values()):
            peer = fastest_peer(row)
            for slot, name in enumerate(ENGINES):
                if peer and name in row and (ms := row[name].ms):
                    bar = axes.bar(position - 0.4 + (slot + 0.5) * width, peer / ms, width, color=COLOURS[name])
                    if name == OURS:
                        axes.bar_label(bar, fmt="%.2f", fontsize=8)
        axes.axhline(1, color="black", linewidth=0.6)
        axes.set_xticks(range(len(panel)), list(panel))
        axes.set_title(title, loc="left", fontsize=10)
        axes.margins(y=0.15)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supylabel("Speed, with the fastest peer as 1", fontsize=10)
    legend = [Patch(color=COLOURS[name], label=TITLES[name]) for name in ENGINES]
    figure.legend(handles=legend, loc="outside upper center", ncols=len(ENGINES), frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
