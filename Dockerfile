# This file has not been run: no image has been built from it.
#
#   docker build -t untaken .
#   docker build -t untaken --build-arg FEATURES=ballista .     # with distributed SQL
#
#   docker run --rm -v untaken:/data untaken token create --scope admin
#   docker run -v untaken:/data -p 127.0.0.1:4318:4318 -p 127.0.0.1:4317:4317 untaken

FROM rust:1.95.0-bookworm AS build
ARG FEATURES=""
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/source/target,sharing=locked \
    cargo build --release --locked --package untaken --features "$FEATURES" \
    && install --strip target/release/untaken /untaken

FROM debian:bookworm-slim
# The certificates are for TLS to S3 and PostgreSQL. A new volume takes the owner of the folder that it is mounted on.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 untaken \
    && useradd --uid 10001 --gid untaken --no-create-home --home-dir /data --shell /usr/sbin/nologin untaken \
    && install --directory --owner untaken --group untaken --mode 700 /data /keys
COPY --from=build /untaken /usr/local/bin/untaken
COPY LICENSE /usr/share/doc/untaken/
COPY crates/assembly/src/prices/LICENSE /usr/share/doc/untaken/LICENSE.genai-prices
USER 10001:10001
WORKDIR /data
ENV UNTAKEN_DATA=/data
VOLUME /data
EXPOSE 4317 4318
ENTRYPOINT ["untaken"]
# Beyond loopback, the server does not start until the store has a token.
CMD ["serve", "--listen", "0.0.0.0:4318", "--grpc-listen", "0.0.0.0:4317"]
