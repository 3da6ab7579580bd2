# From the repository's root: docker build -f tools/docker/Dockerfile -t rtasr .
ARG BASE=debian:bookworm-slim

FROM $BASE AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/*

FROM python AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev python3-dev python3-venv
COPY . /source
RUN python3 -m venv /opt/rtasr && /opt/rtasr/bin/pip install --no-cache-dir "/source[serve]"

FROM python
COPY --from=build /opt/rtasr /opt/rtasr
ENV PATH=/opt/rtasr/bin:$PATH RTASR_CACHE=/data/cache OPENBLAS_NUM_THREADS=1
RUN useradd --system rtasr && install -d -o rtasr /data
USER rtasr
EXPOSE 10300
ENTRYPOINT ["rtasr", "serve", "--uri", "tcp://0.0.0.0:10300"]
