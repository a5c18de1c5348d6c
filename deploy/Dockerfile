# From the repository's root: docker build -f deploy/Dockerfile -t edge-interpreter .
FROM python:3.14-slim AS build
COPY . /source
RUN python -m venv /opt/edge-interpreter && /opt/edge-interpreter/bin/pip install --no-cache-dir "/source[server]"

FROM python:3.14-slim
RUN apt-get update && apt-get install --yes --no-install-recommends libportaudio2 && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner=10001 --group=10001 /data
COPY --from=build /opt/edge-interpreter /opt/edge-interpreter
ENV PATH=/opt/edge-interpreter/bin:$PATH EDGE_INTERPRET_HOME=/data
USER 10001:10001
VOLUME /data
EXPOSE 8765
HEALTHCHECK --start-period=10m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8765/healthz')"]
ENTRYPOINT ["edge-interpret", "serve", "--host", "0.0.0.0"]
