ARG BUILD_IMAGE=docker.io/library/rust:1.95-slim-bookworm
ARG RUN_IMAGE=gcr.io/distroless/cc-debian12:nonroot

FROM ${BUILD_IMAGE} AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock ./
# The dependencies get a layer of their own, which outlives a change to the source.
RUN mkdir src && echo 'fn main() {}' > src/main.rs && cargo build --release --locked && rm -r src
COPY src src
RUN touch src/main.rs && cargo build --release --locked && mkdir /state

FROM ${RUN_IMAGE}
COPY --from=build /build/target/release/toolgate /usr/local/bin/toolgate
# A new volume that is mounted here takes this owner.
COPY --from=build --chown=65532:65532 /state /state
WORKDIR /app
USER 65532:65532
ENV TOOLGATE__SERVER__HOST=0.0.0.0 XDG_STATE_HOME=/state
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=5s CMD ["toolgate", "health"]
ENTRYPOINT ["toolgate"]
