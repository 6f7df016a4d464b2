# From the root of the repository: docker build -f deploy/Dockerfile -t symserver .
FROM python:3.11-bookworm AS build
COPY . /src
RUN python -m venv /opt/symserver && /opt/symserver/bin/pip install --no-cache-dir '/src[cluster]'

FROM python:3.11-slim-bookworm
COPY --from=build /opt/symserver /opt/symserver
RUN useradd --uid 10001 --no-create-home symserver \
    && install -d -o symserver -g symserver /var/lib/symserver
ENV PATH=/opt/symserver/bin:$PATH \
    SYMSERVER_DATA=/var/lib/symserver \
    SYMSERVER_LISTEN=0.0.0.0:8002
USER 10001
VOLUME /var/lib/symserver
EXPOSE 8002
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8002/healthz')"]
ENTRYPOINT ["symserver"]
CMD ["serve"]
