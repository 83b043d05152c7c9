"""The systems that checks read with SQL. PostgreSQL, which steps also change, is a level up."""
