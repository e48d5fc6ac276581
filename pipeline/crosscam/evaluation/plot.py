"""Plotting of the CMC curve."""

from pathlib import Path

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from crosscam.common.files import write_atomically
from crosscam.errors import CrosscamError
from crosscam.evaluation.retrieval import RetrievalScores


def check_plot_path(path: Path) -> None:
    """Raise if no plot can be written to `path`. Call this before a long evaluation."""
    if path.is_dir() or path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise CrosscamError(f"cannot plot to {path}: expected a file name that ends in .png, .svg or .pdf")
    path.parent.mkdir(parents=True, exist_ok=True)


def plot_cmc(scores: RetrievalScores, title: str, path: Path) -> None:
    figure = Figure(figsize=(6, 4), dpi=150, layout="constrained")
    axes = figure.subplots()
    label = f"rank-1 {scores.cmc[0]:.1f}%, mAP {scores.mean_average_precision:.1f}%"
    axes.plot(range(1, len(scores.cmc) + 1), scores.cmc, marker=".", label=label)
    axes.set(title=title, xlabel="Rank", ylabel="Queries matched (%)", xlim=(0, len(scores.cmc)), ylim=(0, 101))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path)
