# From the repository's root: docker build --file deploy/Dockerfile --tag spellbook .
FROM python:3.13-slim-trixie AS build
# Your dbt adapter, such as "dbt-postgres==1.11.0", for previews, rebuilds and dbt Core jobs.
ARG DBT=""
RUN python -m venv /opt/dbt \
 && if [ -n "$DBT" ]; then /opt/dbt/bin/pip install --no-cache-dir $DBT; fi
# Such as "[snowflake,metrics]", for another warehouse's driver or dbt's metrics.
ARG EXTRAS=""
COPY . /source
RUN python -m venv /opt/spellbook \
 && /opt/spellbook/bin/pip install --no-cache-dir --constraint /source/requirements.txt "/source${EXTRAS}"

FROM python:3.13-slim-trixie
# The client is for `spellbook backup` and `restore`. Debian's is 17, as is the server in compose.yaml.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends git postgresql-client \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --system --uid 999 --home-dir /var/lib/spellbook spellbook \
 && install --directory --owner spellbook --mode 700 /var/lib/spellbook
COPY --from=build /opt /opt
ENV PATH=/opt/spellbook/bin:/opt/dbt/bin:$PATH \
    SPELLBOOK_HOME=/var/lib/spellbook \
    SPELLBOOK_LOG_FORMAT=json
USER 999
WORKDIR /var/lib/spellbook
EXPOSE 8000
ENTRYPOINT ["spellbook"]
CMD ["web", "--host", "0.0.0.0"]
