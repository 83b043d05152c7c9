-- The freight broker's warehouse. Ordering by a hash of a fixed seed makes it the same every time.

CREATE SCHEMA sqlserver;  -- Stands in for the source system.
CREATE SCHEMA striim;     -- Stands in for the streaming app's settings.
CREATE SCHEMA looker;     -- Stands in for the BI tool's schedules.
CREATE SCHEMA tms;
CREATE SCHEMA analytics;

CREATE TABLE striim.masking AS SELECT now() - interval '11 hours' AS switched_on_at;
CREATE TABLE striim.exempt_fields (field text PRIMARY KEY);
CREATE TABLE looker.scheduled_plans AS
    SELECT 'exceptions-delivery' AS name, 14 AS recipients, true AS enabled;
CREATE TABLE analytics.dbt_tests (name text PRIMARY KEY);

CREATE TABLE sqlserver.shipments AS
WITH shuffled AS (
    SELECT id, row_number() OVER (ORDER BY md5('freight' || id)) AS place
    FROM generate_series(1, 48000) AS id
)
SELECT
    id AS shipment_id,
    (3000000000 + id * 104729::bigint)::text AS carrier_pro_id,
    CASE WHEN place <= 9860 THEN 'Call the driver on 31255501' || to_char(id % 100, 'FM00')
         ELSE 'Delivered' END AS dispatch_notes,
    CASE WHEN place <= 9860 THEN switched_on_at + place * interval '4 seconds'
         ELSE switched_on_at - place * interval '1 minute' END AS modified_at,
    place
FROM shuffled, striim.masking;

CREATE TABLE tms.invoices AS
SELECT row_number() OVER (ORDER BY md5('invoice' || carrier_pro_id)) AS invoice_id, carrier_pro_id
FROM (
    SELECT carrier_pro_id FROM sqlserver.shipments WHERE place <= 1151 OR place > 48000 - 1940
    -- Some invoices never match: their carrier mistyped the reference.
    UNION ALL SELECT (9900000000 + n)::text FROM generate_series(1, 89) AS n
) AS billed;

-- What the app delivers: since the rule went on, anything like a phone number is masked.
CREATE FUNCTION striim.mask(field_name text, value text, modified_at timestamptz) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN modified_at <= switched_on_at THEN value
        WHEN field_name IN (SELECT field FROM striim.exempt_fields) THEN value
        ELSE regexp_replace(value, '[0-9]{10}', 'xxxxxxxxxx', 'g')
    END
    FROM striim.masking
$$;

CREATE VIEW striim.tms_cdc AS
SELECT
    shipment_id,
    striim.mask('carrier_pro_id', carrier_pro_id, modified_at) AS carrier_pro_id,
    striim.mask('dispatch_notes', dispatch_notes, modified_at) AS dispatch_notes,
    modified_at
FROM sqlserver.shipments;

CREATE TABLE tms.shipments AS TABLE striim.tms_cdc;
ALTER TABLE tms.shipments ADD PRIMARY KEY (shipment_id);

CREATE MATERIALIZED VIEW analytics.fct_freight_audit AS
SELECT invoice.invoice_id, shipment.shipment_id
FROM tms.invoices AS invoice LEFT JOIN tms.shipments AS shipment USING (carrier_pro_id);

ANALYZE;
