"""Lineage, and what imports and syncs have said of each asset."""

from django.contrib.postgres.fields import ArrayField
from django.db import models

from catalog.models.assets import Asset
from connectors.formats.tables import Table


class Edge(models.Model):
    """Data flows from `upstream` to `downstream`."""

    upstream = models.ForeignKey(Asset, models.CASCADE, related_name="outgoing", db_index=False)
    downstream = models.ForeignKey(Asset, models.CASCADE, related_name="incoming", db_index=False)
    # The source of this edge. Each origin replaces only its own edges.
    origin = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint("upstream", "downstream", "origin", name="edge_stated_once")
        ]
        # With the constraint's, a walk in either direction reads only an index.
        indexes = [models.Index(fields=["downstream", "upstream"], name="edge_by_downstream")]


class JobEdge(models.Model):
    """An edge as one OpenLineage job states it. A retired one is kept, in case it comes back."""

    job = models.TextField(db_index=True)  # NAMESPACE/NAME. Empty if 0.1.0 stored the edge.
    upstream = models.ForeignKey(Asset, models.CASCADE, related_name="+")
    downstream = models.ForeignKey(Asset, models.CASCADE, related_name="+")
    # The starts of the latest run that had it, and of the latest that was counted either way.
    seen_at = models.DateTimeField()
    counted_at = models.DateTimeField()
    missed_runs = models.PositiveIntegerField(default=0)
    longest_absence = models.PositiveIntegerField(default=0)  # In runs, before it came back.
    is_retired = models.BooleanField(default=False)

    @property
    def pair(self) -> tuple[int, int]:
        return self.upstream_id, self.downstream_id


class ColumnEdge(models.Model):
    """One column feeds another. Names are lower case.

    A pair of assets has either all of its column edges or none. None means that they are unknown.
    """

    # As a downstream column: a filter or a join key, which decides the rows and so every column.
    EVERY_COLUMN = "*"

    upstream = models.ForeignKey(Asset, models.CASCADE, related_name="+")
    upstream_column = models.TextField()
    downstream = models.ForeignKey(Asset, models.CASCADE, related_name="column_sources")
    downstream_column = models.TextField()
    origin = models.TextField()


class Definition(models.Model):
    """One tool's description of an asset. A dbt seed and the source that reads it are two."""

    asset = models.ForeignKey(Asset, models.CASCADE, related_name="definitions")
    origin = models.TextField()
    key = models.TextField(db_index=True)  # dbt's unique_id, or OpenLineage's NAMESPACE/NAME.
    form = models.TextField(blank=True)
    table_name = models.TextField(blank=True, db_index=True)
    database = models.TextField(blank=True)
    store = models.TextField(blank=True)
    host = models.TextField(blank=True)
    relation = models.TextField(blank=True)
    path = models.TextField(blank=True)
    description = models.TextField(blank=True)
    labels = models.JSONField(default=dict)
    code = models.TextField(blank=True)
    compiled_sql = models.TextField(blank=True)
    previous_code = models.JSONField(null=True)  # Those two, before its last edit.
    adapter = models.TextField(blank=True)
    checksums = models.JSONField(default=dict)
    parents = ArrayField(models.TextField(), default=list)
    described_at = models.DateTimeField(null=True)
    # Names and types as the warehouse had them. The documented ones are often only a few.
    columns = models.JSONField(default=list)
    columns_at = models.DateTimeField(null=True)
    column_notes = models.JSONField(default=dict)
    traced_columns = ArrayField(models.TextField(), default=list)
    # Set while its column lineage waits. Parents are traced first, so that `*` can be expanded.
    trace_asked_at = models.DateTimeField(null=True)
    depth = models.PositiveIntegerField(default=0)
    # From the last sync. See connectors.snapshots.DiscoveredAsset.
    watched = models.JSONField(null=True)
    state = models.JSONField(null=True)
    copies = models.JSONField(default=list)
    # 0.1.0 kept OpenLineage's names as sent. An import joins each to what it means today.
    has_old_key = models.BooleanField(default=False, db_default=False)

    class Meta:
        constraints = [models.UniqueConstraint("origin", "key", name="defined_once_by_each")]
        indexes = [
            models.Index(
                fields=["depth"],
                condition=models.Q(trace_asked_at__isnull=False),
                name="definitions_to_trace",
            ),
            models.Index(fields=["id"], condition=models.Q(has_old_key=True), name="old_keys"),
        ]

    @property
    def table(self) -> Table | None:
        found = Table(self.table_name, self.database, self.store, self.host)
        return found if self.table_name else None

    @property
    def column_names(self) -> list[str]:
        """All of its columns, or none if they are not known."""
        return list(dict.fromkeys([*(name for name, _ in self.columns), *self.traced_columns]))


class DbtTest(models.Model):
    """Kept so that run results can be read without their manifest."""

    origin = models.TextField()
    key = models.TextField(db_index=True)
    name = models.TextField()
    generic = models.TextField(blank=True)
    column = models.TextField(blank=True)
    subject = models.TextField()
    parents = ArrayField(models.TextField())


class DbtTestVersion(models.Model):
    """One form that a dbt test, or a source's freshness limit, has had. Old forms are kept."""

    origin = models.TextField()
    key = models.TextField(db_index=True)
    checksum = models.TextField()
    # Its subject and generic test. Unlike its key, these stay the same when it is edited.
    slot = models.TextField()
    keyword = models.TextField()  # The word that declares it in a YAML file, if any.
    path = models.TextField()
    words = models.JSONField()  # How often each word occurs in its arguments, config and SQL.
    macros = models.JSONField()  # A checksum of the macros that it calls, by file.
    is_current = models.BooleanField(default=True)
    current_since = models.DateTimeField()


class LineageRun(models.Model):
    """The events of one OpenLineage run, merged. Each may name only some of its datasets."""

    run_id = models.TextField(unique=True)
    inputs = ArrayField(models.TextField(), default=list)
    outputs = ArrayField(models.TextField(), default=list)
    is_complete = models.BooleanField(default=False)
    job = models.TextField(blank=True, db_index=True)  # NAMESPACE/NAME
    started_at = models.DateTimeField(null=True)  # The time of its earliest event.
    failed_at = models.DateTimeField(null=True)
    aborted_at = models.DateTimeField(null=True)
    # One of its assertions or child runs failed, and that is reported in its own right.
    has_failed_part = models.BooleanField(default=False)
    heard_at = models.DateTimeField(db_index=True)


class SeenReport(models.Model):
    """A report that was already processed, so that a retry does not count it twice."""

    digest = models.TextField(unique=True)
    forget_at = models.DateTimeField(null=True, db_index=True)
