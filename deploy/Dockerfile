# From the repository's root: docker build -f deploy/Dockerfile -t streamhmm:0.1.0 .

# The full image has the C compiler that the kernels need.
FROM python:3.11 AS build
WORKDIR /source
COPY . .
RUN pip wheel --no-cache-dir --wheel-dir /wheels .

FROM python:3.11-slim
RUN --mount=type=bind,from=build,source=/wheels,target=/wheels \
    pip install --no-cache-dir --no-index /wheels/*.whl \
    && useradd --uid 10001 --user-group --no-create-home streamhmm \
    && install -d -o streamhmm -g streamhmm -m 700 /state
USER 10001:10001

# These addresses need keys, so a container that is given none refuses to start.
ENV STREAMHMM_MODELS=/models \
    STREAMHMM_STATE_DIR=/state \
    STREAMHMM_BIND=tcp://0.0.0.0:5570 \
    STREAMHMM_PUBLISH=tcp://0.0.0.0:5571
VOLUME /state
EXPOSE 5570 5571
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s CMD ["streamhmm", "status"]
ENTRYPOINT ["streamhmm"]
CMD ["serve"]
