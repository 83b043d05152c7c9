from datetime import timedelta

import pytest
from django.db import IntegrityError, OperationalError, connection, transaction
from django.db.models import Count, Exists, OuterRef, Q
from django.forms.models import model_to_dict
from django.utils import timezone

from accounts.models import Party
from catalog.models import Asset, Connection, Domain
from core.prepared import ExistsForRow, OneOfFew, any_of, execute, insert, prepared, update

AWKWARD = "50% o'clock $1 %s \\ é"


@pytest.fixture
def assets(db):
    shop = Domain.objects.create(name="shop", chain=[3, 1])
    warehouse = Connection.objects.create(name="w", kind="postgres", config={"url": [1, None]})
    return [
        Asset.objects.create(name=AWKWARD, domain=shop, connection=warehouse, stated=["owner"]),
        Asset.objects.create(name="bare"),
    ]


@prepared
def named(name):
    return Asset.objects.select_related("domain", "connection").filter(name=name)


def test_it_reads_what_the_orm_reads_in_one_query(assets, django_assert_num_queries):
    with django_assert_num_queries(3):
        [full], [bare], nothing = named(AWKWARD), named("bare"), named("' OR true --")
        related = [full.domain, full.connection, bare.domain]
    assert nothing == []
    assert model_to_dict(full) == model_to_dict(assets[0])
    assert model_to_dict(related[0]) == model_to_dict(Domain.objects.get())
    assert (related[1].config, related[2]) == ({"url": [1, None]}, None)


def test_constants_annotations_lists_and_plain_values(assets):
    @prepared
    def counted(ids):
        chosen = Asset.objects.filter(pk__in=any_of(ids), name__startswith=AWKWARD[:-1])
        return chosen.annotate(approvers=Count("also_approves"))

    @prepared
    def pairs():
        return Connection.objects.values_list("config", "name")

    assets[0].also_approves.add(Party.objects.create(handle="a", name="A"))
    assert [(each, each.approvers) for each in counted([a.pk for a in assets])] == [(assets[0], 1)]
    assert counted([]) == []
    assert pairs() == [({"url": [1, None]}, "w")]
    assert prepared(lambda: Domain.objects.values_list("chain", flat=True))() == [[3, 1]]


def test_a_short_list_of_ids_is_no_join(assets):
    chosen = prepared(lambda ids: Asset.objects.filter(OneOfFew("domain__id", ids)))
    assert chosen([0, assets[0].domain_id]) == [assets[0]]
    assert chosen([]) == []
    assert "= ANY" in Asset.objects.filter(OneOfFew("pk", [1, 2])).explain()


@pytest.mark.parametrize(("exists", "is_hashed"), [(Exists, True), (ExistsForRow, False)])
def test_exists_for_row_is_never_answered_from_the_whole_table(assets, exists, is_hashed):
    # Statistics that an earlier test left would decide the plan.
    Domain.objects.bulk_create(Domain(name=f"unused {number}") for number in range(500))
    execute("ANALYZE catalog_domain, catalog_asset")
    used = Asset.objects.filter(domain=OuterRef("pk"))
    found = Domain.objects.filter(Q(name="other") | exists(used))
    assert [domain.name for domain in found] == ["shop"]
    assert ("hashed" in found.explain()) == is_hashed


def test_the_server_keeps_the_statement(assets):
    named("bare")
    with connection.cursor() as cursor:
        cursor.execute("SELECT statement FROM pg_prepared_statements")
        assert any('"catalog_asset"."name" = ($1)' in sql for (sql,) in cursor.fetchall())


def test_the_connection_keeps_no_other_statement_with_its_values(assets):
    named("bare")
    Asset.objects.create(name="large", description="x" * 1_000_000)
    remembered = connection.connection._prepared._counts
    assert sum(len(sql) for sql, _ in remembered) < 1_000_000


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Asset.objects.filter(incidents__opened_at__lt=timezone.now()), "this time"),
        (lambda: Asset.objects.prefetch_related("aliases"), "prefetch"),
        (lambda: Asset.objects.values("name"), "values_list"),
    ],
)
def test_a_query_that_it_would_get_wrong_is_refused(db, build, cause):
    with pytest.raises(TypeError, match=cause):
        prepared(build)()


def test_locking_needs_a_transaction_every_time(transactional_db):
    locked = prepared(lambda: Asset.objects.select_for_update())
    with transaction.atomic():
        assert locked() == []
    with pytest.raises(RuntimeError, match="needs a transaction"):
        locked()


def test_it_goes_on_after_a_failure_a_rollback_a_migration_and_a_lost_connection(transactional_db):
    bare = Asset.objects.create(name="bare")
    with transaction.atomic():
        assert named("bare") == [bare]
        with pytest.raises(IntegrityError), transaction.atomic():
            insert(Asset(name="bare"))
        assert named("bare") == [bare]
        with connection.cursor() as cursor:
            cursor.execute("ALTER TABLE catalog_domain ADD COLUMN later text")
        assert named("bare") == [bare]
        transaction.set_rollback(True)
    assert named("bare") == [bare]
    with pytest.raises(OperationalError):
        execute("SELECT pg_terminate_backend(pg_backend_pid())")
    connection.close()
    assert named("bare") == [bare]


def test_it_writes_what_the_orm_would(db):
    domain = Domain(name=AWKWARD, chain=[2])
    insert(domain)
    assert model_to_dict(Domain.objects.get()) == model_to_dict(domain)
    domain.chain, domain.answer_within, domain.channel = [], timedelta(days=2), "not named"
    update(domain, "chain", "answer_within")
    stored = Domain.objects.get()
    assert (stored.chain, stored.answer_within, stored.channel) == ([], timedelta(days=2), "")
    with pytest.raises(IntegrityError), transaction.atomic():
        insert(Domain(name=AWKWARD))
    assert execute("DELETE FROM catalog_domain WHERE id = $1", domain.pk) == []
    with pytest.raises(LookupError):
        update(domain, "channel")
