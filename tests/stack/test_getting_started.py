"""Runs the commands of docs/getting-started.md, on a project shaped like the one that it names."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from demo.clients import wait_for
from tests.onboarding.projects import profile, write
from tests.stack.installation import ROOT

PAGE = (ROOT / "docs/getting-started.md").read_text()
PAYMENTS = "".join(f"{n},{n % 30},{100 * (1 + n * 7 % 29)}\n" for n in range(1, 101))
FILES = {
    ".gitignore": "target/\nlogs/\n",
    "dbt_project.yml": "{name: jaffle_shop, profile: jaffle_shop}",
    "seeds/raw_payments.csv": f"id,order_id,amount\n{PAYMENTS}",
    "models/staging/stg_payments.sql": """
        select
            id as payment_id,
            order_id,
            amount / 100 as amount
        from {{ ref('raw_payments') }}
    """,
    "models/order_totals.sql": """
        {{ config(materialized='table') }}
        select order_id, sum(amount) as amount from {{ ref('stg_payments') }} group by 1
    """,
}


def commands(heading):
    return re.search(r"(?ms)^```sh\n(.*?)^```", PAGE.partition(f"## {heading}")[2])[1]


@pytest.fixture
def shell(installation, warehouse, tmp_path):
    """Runs a script in the project's folder, and accepts what it asks."""
    folder, profiles = tmp_path / "jaffle", {"outputs": {"default": profile(warehouse)}}
    write(folder, FILES)
    write(tmp_path, {".dbt/profiles.yml": yaml.dump({"jaffle_shop": profiles})})
    write(tmp_path, {".gitconfig": "[user]\nname = Analyst\nemail = analyst@example.com\n"})
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    installation.variables |= {"HOME": str(tmp_path), "PATH": path, "DO_NOT_TRACK": "1"}
    installation.variables["SPELLBOOK_URL"] = installation.address
    program = f'spellbook() {{ "{sys.executable}" "{ROOT}/manage.py" "$@"; }}\n'

    def run(script):
        options = {"cwd": folder, "env": installation.environment(), "input": "\n", "text": True}
        done = subprocess.run(["bash", "-ec", program + script], capture_output=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run("git init -q; git add -A; git commit -qm Start")
    return run


@pytest.mark.thorough
def test_init_then_break_something_then_approve_its_fix(shell, installation, warehouse, page):
    def sign_in(link):
        page.goto(link)
        page.get_by_role("button", name="Sign in").click()

    def total():
        return warehouse.run("SELECT sum(amount) FROM shop.order_totals").fetchone()[0]

    said, right = shell(commands("1.")), total()
    assert "Watching 3 tables." in said
    assert shell("git status --porcelain") == ""
    assert "(100 times as much)" in shell(commands("2."))

    print_link, start = commands("3.").splitlines()
    link = shell(print_link).strip()
    installation.start(*start.split()[1:])
    sign_in(link)
    page.goto(f"{installation.address}/incidents/1/")
    expect(page.get_by_text("Simplify payments").first).to_be_visible()

    page.get_by_role("link", name="Inbox").first.click()
    request = page.get_by_role("main").get_by_role("link").filter(has_text="Approve")
    wait_for(lambda: page.reload() and request.count(), "the draft", 180)
    request.first.click()
    page.get_by_role("button", name="Approve").click()
    branch = wait_for(lambda: shell("git branch --list 'spellbook/*'").strip(), "the branch")
    shell(f"git merge {branch}")
    page.goto(f"{installation.address}/incidents/1/")
    verified = page.get_by_text("The fix is verified")
    wait_for(lambda: page.reload() and verified.count(), "the verification", 180)
    assert total() == right

    wait_for(lambda: page.goto(f"{installation.address}/receipts/1/").ok, "the receipt")
    expect(page.get_by_text("with no review")).to_have_count(0)
    with page.expect_download() as saved:
        page.get_by_role("link", name="Signed file", exact=True).click()
    saved.value.save_as(Path(shell("pwd").strip(), saved.value.suggested_filename))
    shell(commands("5."))
    assert "owner@example.com" in shell("cat changes.csv")
    sign_in(said.splitlines()[-1])
    assert page.goto(f"{installation.address}/settings/").ok
