"""Release 0.1.0's code and manual, from the repository's history, and its tutorial's project."""

import re
import subprocess

import pytest
import yaml

from tests.onboarding.projects import profile, write
from tests.releases import ROOT

COMMIT = "5d64a2a"
RAW_ORDERS = """
    CREATE SCHEMA raw;
    CREATE TABLE raw.orders (id int PRIMARY KEY, status text, amount int);
    INSERT INTO raw.orders VALUES (1, 'paid', 10), (2, 'paid', 20), (3, 'open', 30);
    GRANT USAGE ON SCHEMA raw TO shop_writer;
    GRANT SELECT, INSERT, UPDATE, DELETE ON raw.orders TO shop_writer;
"""
PROJECT = {
    "dbt_project.yml": "{name: shop, profile: shop, models: {+materialized: table}}",
    "models/orders.sql": "select id, status, amount from {{ source('raw', 'orders') }}",
    "models/revenue.sql": "select sum(amount) as amount from {{ ref('orders') }}",
    "models/schema.yml": """
sources: [{name: raw, tables: [{name: orders}]}]
models:
  - name: orders
    columns: [{name: status, data_tests: [{accepted_values: {arguments: {values: [paid, open]}}}]}]
""",
}


def check_out(folder, *paths):
    done = subprocess.run(["git", "archive", COMMIT, *paths], cwd=ROOT, capture_output=True)
    if done.returncode:
        pytest.skip(f"This checkout's history does not reach release 0.1.0 ({COMMIT}).")
    folder.mkdir()
    subprocess.run(["tar", "--extract", "--directory", folder], input=done.stdout, check=True)
    return folder


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def write_project(folder, warehouse):
    profiles = yaml.dump({"shop": {"outputs": {"default": profile(warehouse)}}})
    write(folder, PROJECT | {"profiles.yml": profiles})
