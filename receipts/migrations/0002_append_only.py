"""Rule 10: the database itself refuses to change or remove the log."""

from django.db import migrations

TABLES = ["receipts_entry", "receipts_leaf", "receipts_checkpoint", "receipts_receipt"]

REFUSE = """
CREATE FUNCTION receipts_refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% is append-only: % is refused', TG_TABLE_NAME, TG_OP
        USING ERRCODE = 'restrict_violation';
END
$$
"""
# Per statement, because TRUNCATE fires no row triggers.
GUARD = """
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {}
FOR EACH STATEMENT EXECUTE FUNCTION receipts_refuse_change()
"""


class Migration(migrations.Migration):
    dependencies = [("receipts", "0001_initial")]
    operations = [migrations.RunSQL([REFUSE, *map(GUARD.format, TABLES)])]
