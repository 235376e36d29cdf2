# Serves a guard bundle that is mounted at /guard. Build it from the repository's root:
#   docker build -f packaging/Dockerfile -t treated-guard .
# This file has not been built yet: see docs/serving.md.
FROM python:3.11-slim AS build
# --build-arg EXTRAS= leaves out ONNX Runtime, which only transformers and proofreaders need.
ARG EXTRAS=[onnx]
COPY . /source
RUN python -m venv /opt/treated \
    && /opt/treated/bin/pip install --no-cache-dir -c /source/constraints.txt \
        "/source/packaging/guard${EXTRAS}"

FROM python:3.11-slim
COPY --from=build /opt/treated /opt/treated
RUN useradd --create-home --uid 10001 treated
USER 10001
WORKDIR /home/treated
ENV PATH=/opt/treated/bin:$PATH
EXPOSE 8000
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
# The server refuses to start on this address without TREATED_API_KEY, or the argument --no-key.
ENTRYPOINT ["treated", "serve", "/guard", "--host", "0.0.0.0"]
