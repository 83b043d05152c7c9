from django.db import connection

from accounts.models import Person


def test_the_first_query_after_every_connection_was_cut_succeeds(transactional_db):
    connection.ensure_connection()
    idle = [connection.pool.getconn() for _ in range(8)]
    processes = [each.info.backend_pid for each in idle]
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(pid, 5000) FROM unnest(%s) pid", [processes])
    for each in idle:
        connection.pool.putconn(each)
    connection.close()
    assert Person.objects.count() == 0
