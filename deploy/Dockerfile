# From the repository's root: docker build -f deploy/Dockerfile -t crosscam:cpu .
FROM python:3.11-slim-bookworm

# Install torch first, from PyTorch's CPU index: the build on PyPI depends on gigabytes of CUDA libraries.
RUN pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu "torch>=2.6" "torchvision>=0.21"
RUN --mount=type=bind,target=/source pip install --no-cache-dir "/source[transformers]"

RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp --shell /usr/sbin/nologin crosscam \
    && install -d -o crosscam -g crosscam -m 700 /var/lib/crosscam /var/cache/crosscam \
    && install -d /models

# Only the data directory, the cache and /tmp are written to, so the root file system can be read-only.
ENV CROSSCAM_DATA=/var/lib/crosscam CROSSCAM_CACHE=/var/cache/crosscam CROSSCAM_MODELS=/models HOME=/tmp
USER 10001:10001
EXPOSE 8765 9464
ENTRYPOINT ["crosscam"]
CMD ["--help"]
