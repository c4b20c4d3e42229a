# podman build -t harness2 .
# podman run --rm -it -v "$PWD:/work" -e ANTHROPIC_API_KEY harness2 improve --max-usd 20
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --root /installed

FROM docker.io/library/debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /installed/bin/ /usr/local/bin/
WORKDIR /work
ENTRYPOINT ["harness2"]
