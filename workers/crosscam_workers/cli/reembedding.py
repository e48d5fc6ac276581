"""Re-embedding of archived crops after the embedder has changed, for commands that run without the archiver."""

from typing import TYPE_CHECKING

from crosscam_workers.cli.output import create_progress_bar, stderr_console

if TYPE_CHECKING:
    from crosscam.archive.database import Archive
    from crosscam_workers.runtime.lazy_models import LazyModels


def reembed_stale_crops(archive: "Archive", models: "LazyModels") -> None:
    from crosscam.archive.writing import count_stale_embeddings, reembed_batch

    if stale_count := count_stale_embeddings(archive, models.tag):
        stderr_console.print(
            f"The embedder has changed: re-embedding {stale_count} stored crops. This resumes if interrupted."
        )
        with create_progress_bar() as progress_bar:
            task = progress_bar.add_task("Embedding", total=stale_count)
            while embedded_count := reembed_batch(archive, models.tag, models.embed_jpegs):
                progress_bar.advance(task, embedded_count)
