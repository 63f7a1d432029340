FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/chainslo \
    && /opt/chainslo/bin/pip install --no-cache-dir \
        --constraint /source/requirements/dev.txt "/source[server]"

FROM python:3.13-slim
RUN useradd --uid 10001 --no-create-home --home-dir /var/lib/chainslo chainslo \
    && install --directory --owner chainslo --mode 700 /var/lib/chainslo
COPY --from=build /opt/chainslo /opt/chainslo
COPY --chmod=644 deploy/chainslo.yaml /etc/chainslo.yaml
ENV PATH=/opt/chainslo/bin:$PATH \
    CHAINSLO_CONFIG=/etc/chainslo.yaml \
    CHAINSLO_DATA_DIR=/var/lib/chainslo
# By number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /var/lib/chainslo
VOLUME /var/lib/chainslo
EXPOSE 4317 4318
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 4318); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["chainslo"]
CMD ["serve", "--host", "0.0.0.0"]
