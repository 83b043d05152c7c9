-- The payment company's warehouse. Hashes of a fixed seed make it the same every time.

CREATE SCHEMA ledger;  -- Stands in for the producer and its own database.
CREATE SCHEMA kafka;   -- Stands in for the dead letter topic.
CREATE SCHEMA raw;
CREATE SCHEMA analytics;

CREATE TABLE ledger.producer AS
SELECT now() - interval '22 days' AS began_at, now() - interval '243 minutes' AS released_at,
       7 AS schema_version, -1::bigint AS last_slot;

CREATE TABLE ledger.routes (country text, method text, percentiles int4range);
INSERT INTO ledger.routes VALUES
    ('DE', 'SEPA', '[0,4)'), ('DE', 'card', '[4,34)'), ('FR', 'SEPA', '[34,43)'),
    ('FR', 'card', '[43,68)'), ('NL', 'iDEAL', '[68,86)'), ('ES', 'card', '[86,100)');

CREATE TABLE ledger.payments (
    payment_id bigint, country text, method text, amount numeric(10, 2), mandate_id text,
    created_at timestamptz
);
CREATE TABLE kafka.dead_payments (LIKE ledger.payments);
CREATE TABLE raw.payments (LIKE ledger.payments);  -- It has no key, so a replay could double rows.
CREATE TABLE analytics.fct_payments (LIKE ledger.payments);
CREATE TABLE analytics.treasury_funding (hour timestamptz, method text, amount numeric);

-- What dbt does for a range of hours. Its models are incremental, so late rows need a rebuild.
CREATE FUNCTION analytics.build(since timestamptz) RETURNS void LANGUAGE sql AS $$
    LOCK analytics.fct_payments IN EXCLUSIVE MODE;
    DELETE FROM analytics.fct_payments WHERE created_at >= date_trunc('hour', since, 'UTC');
    DELETE FROM analytics.treasury_funding WHERE hour >= date_trunc('hour', since, 'UTC');
    INSERT INTO analytics.fct_payments
    SELECT * FROM raw.payments WHERE created_at >= date_trunc('hour', since, 'UTC');
    INSERT INTO analytics.treasury_funding
    SELECT date_trunc('hour', created_at, 'UTC'), method, sum(amount) FROM analytics.fct_payments
    WHERE created_at >= date_trunc('hour', since, 'UTC') GROUP BY 1, 2;
$$;

-- Takes the payments up to now, through the sink and into the models. One can come every 20 seconds.
CREATE FUNCTION ledger.carry_on() RETURNS void LANGUAGE sql AS $$
    WITH slots AS (
        SELECT n, began_at + n * interval '20 seconds' AS at, md5('payments' || n) AS hash
        FROM ledger.producer,
             generate_series(last_slot + 1, floor(extract(epoch FROM now() - began_at) / 20)::bigint) AS n
    ), taken AS (
        INSERT INTO ledger.payments
        SELECT n, country, method, 5 + ('x' || substr(hash, 5, 4))::bit(16)::int / 100.0,
               CASE WHEN (country, method) = ('DE', 'SEPA') THEN (7000000 + n)::text END, at
        FROM slots JOIN ledger.routes ON percentiles @> (n * 618034 % 1000003 * 100 / 1000003)::int
        WHERE ('x' || left(hash, 4))::bit(16)::int / 65536.0 < 0.85 + 0.1 * sin(n * pi() / 2160)
        RETURNING *
    ), dropped AS (
        INSERT INTO kafka.dead_payments
        SELECT taken.* FROM taken, ledger.producer
        WHERE mandate_id IS NOT NULL AND schema_version = 7 AND created_at >= released_at
        RETURNING payment_id
    )
    INSERT INTO raw.payments SELECT * FROM taken WHERE payment_id NOT IN (TABLE dropped);

    SELECT analytics.build(began_at + last_slot * interval '20 seconds') FROM ledger.producer;
    UPDATE ledger.producer SET last_slot = floor(extract(epoch FROM now() - began_at) / 20);
$$;

SELECT ledger.carry_on();
CREATE INDEX ON analytics.fct_payments (created_at);

-- March's incident, to be re-enacted: the same sink dropped Dutch refunds.
CREATE TABLE ledger.refunds AS
SELECT payment_id AS refund_id, country, method FROM ledger.payments WHERE payment_id % 200 = 0;
CREATE TABLE kafka.dead_refunds AS SELECT * FROM ledger.refunds WHERE method = 'iDEAL';
CREATE TABLE raw.refunds AS TABLE ledger.refunds EXCEPT TABLE kafka.dead_refunds;

ANALYZE;
