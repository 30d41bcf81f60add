# From the project's root: docker build -f docker/Dockerfile -t winnow .
ARG BASE=docker.io/library/debian:12-slim
ARG MICROMAMBA=docker.io/mambaorg/micromamba:2

FROM ${MICROMAMBA} AS micromamba

FROM ${BASE} AS build
WORKDIR /source
COPY scripts/install-packages scripts/
RUN scripts/install-packages build && apt-get install -y --no-install-recommends ca-certificates
# Debian 12 has neither GCC 16 nor CMake 4.4. The compiler is to use Debian's libraries all the same.
COPY --from=micromamba /bin/micromamba /usr/local/bin/
RUN micromamba create -y -p /opt/tools -c conda-forge gxx=16 cmake=4.4 \
    && ln -s /opt/tools/bin/cmake /usr/local/bin/
ENV CXX="/opt/tools/bin/c++ --sysroot=/"
COPY . .
RUN scripts/build && cmake --install build/release --component programs --prefix /installed --strip

FROM ${BASE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends libcsv3 libedit2 libfmt9 libhwy1 libjemalloc2 \
       libprometheus-cpp-core1.0 libspdlog1.10 libssl3 \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/* \
    && useradd --uid 10001 --user-group --home-dir /data winnow \
    && install -d -o winnow -g winnow -m 700 /data
COPY --from=build /installed/bin/winnow-server /installed/bin/winnow-cli /usr/local/bin/
COPY --from=build /installed/lib/winnow /usr/local/lib/winnow
USER 10001:10001
ENV WINNOW_DIR=/data
VOLUME /data
EXPOSE 6379 9379
# /readyz needs no password. Bash asks it, which spares the image an HTTP client.
HEALTHCHECK --interval=10s --start-period=5m CMD ["bash", "-c", \
    "exec 3<>/dev/tcp/127.0.0.1/${WINNOW_METRICS_PORT:-9379} && printf 'GET /readyz HTTP/1.0\\r\\n\\r\\n' >&3 && grep -q '^HTTP/1.1 200' <&3"]
ENTRYPOINT ["winnow-server"]
