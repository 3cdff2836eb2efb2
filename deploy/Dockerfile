# From the project's root: docker build -f deploy/Dockerfile -t kume:local .
FROM debian:12-slim AS build
WORKDIR /src
COPY . .
RUN ./dev build && cmake --install build --prefix /out --strip

FROM debian:12-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        libfmt9 libhiredis0.14 libpocodatasqlite80 libpoconetssl80 libssl3 ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --home-dir /var/lib/kume kume \
    && install -d -o kume -g kume -m 700 /var/lib/kume
COPY --from=build /out /usr/local
COPY deploy/kume.yaml /etc/kume/kume.yaml
USER 10001
VOLUME /var/lib/kume
EXPOSE 8431
ENTRYPOINT ["/usr/local/bin/supervisor"]
