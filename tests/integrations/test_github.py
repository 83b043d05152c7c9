import time
from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace

import pytest

from accounts.actors import COMMAND
from catalog.models import AssetChange, Connection, Health
from connectors.apps.github import File, GitHub, GitHubConnection
from connectors.errors import ConnectorError, RateLimited
from connectors.transport import http
from demo.fakes.server import Reply
from incidents.models import Incident
from integrations.github.diff_match import differences
from integrations.github.sensitive import sensitive_columns
from integrations.models import Delivery
from receipts import log, timeline
from spellbook import imports
from spellbook.diagnostics import connection_checks
from tests.fakes.github import REPOSITORY, FakeGitHub, changed_file, unified
from tests.imports.samples import ORDERS, TOTALS, manifest, read
from tests.incidents.test_from_dbt import TEST, build
from tests.services import posting_to

PATH = "dbt/models/mart/orders.sql"
OLD = "with paid as (\nselect id\nfrom raw\nwhere true\n),\n\nall_of as (\nselect n\nfrom t\n)\n"
NEW = OLD.replace("where true\n", "where true\nand paid\n")
EDIT = changed_file(PATH, OLD, NEW)
LINK = f"https://github.com/{REPOSITORY}/pull/7"
deliver = posting_to("/integrations/github/")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(http, "FIRST_PAUSE_SECONDS", 0)
    with closing(FakeGitHub()) as server:
        server.config = {"name": "github", "kind": "github", "repository": REPOSITORY}
        server.config |= {"api_url": server.address, "projects": {"store": "dbt/"}}
        for secret in ("token", "webhook_secret"):
            monkeypatch.setenv(f"GITHUB_{secret}", getattr(server, secret))
            server.config[secret] = f"${{GITHUB_{secret}}}"
        yield server


@pytest.fixture
def github(clock, world, server):
    imports.from_dbt(COMMAND, read(manifest()))
    report = {"name": "@everyone `<img>`", "reads": ["mart.totals"], "acts_at": "07:00 UTC"}
    world.apply(connections=[server.config], assets=[report | {"owner": "analytics"}])

    def tell(action, number=7):
        assert deliver(*server.webhook(number, action))[0] == 202
        world.work()

    server.tell = tell
    return server


def poll(world):
    while connection_checks.due():
        connection_checks.visit_one()
    world.work()
    return Health.objects.get(connection__name="github")


def diff_step(link=LINK):
    step = {"key": "fix", "kind": "diff", "title": "Keep only paid", "asset": "shop.orders"}
    return step | {"diff": unified(PATH, OLD, NEW), "link": link}


def told(proposal):
    lines = timeline.lines(log.history(proposal.case.log_subject).logged)
    return "\n".join(f"{line.text} {line.detail}" for line in lines)


def test_only_a_signed_webhook_about_our_pull_requests_is_followed(github, world, public_data):
    github.push(2, EDIT)
    body, headers = github.webhook(2, "opened")
    assert deliver(body + b" ", headers)[0] == 401
    assert "webhook_secret" in Health.objects.get(connection__name="github").refusal
    real = (public_data / "webhooks" / "github-pull-request-synchronize.json").read_bytes()
    for ignored in (github.signed(real), github.signed(b"["), github.signed(body, "ping")):
        assert deliver(*ignored)[0] == 202
    health = Health.objects.get(connection__name="github")
    assert (Delivery.objects.count(), health.refusal, bool(health.heard_at)) == (0, "", True)
    world.apply(connections=[github.config | {"repository": "codertocat/hello-world"}])
    deliver(*github.signed(real))
    assert Delivery.objects.get().about == {"number": 2}
    world.apply(connections=[github.config | {"webhook_secret": None}])
    assert deliver(body, headers)[0] == 401
    assert not Health.objects.get(connection__name="github").refusal  # It only polls.


def test_one_comment_is_kept_up_to_date_through_lost_replies_and_deletion(github, wait):
    new = changed_file("dbt/models/mart/@team.sql", None, "select home_phone from raw\n")
    github.push(7, EDIT, new, changed_file("README.md", "", "email\n"))
    github.loses_next_reply = True
    github.tell("opened")
    (ours,) = github.comments[7]
    github.comments[7] = []
    others = [github.comment(7, ours["body"], "copycat") for _ in range(101)]
    github.comments[7].append(ours)
    wait(minutes=1)
    text = ours["body"]
    assert "- `home_phone`, in `dbt/models/mart/@team.sql`" in text
    assert "**Reaches 2 assets downstream**\n\n- [`@everyone '<img>'`](" in text
    assert "owned by `analytics`, acts at `07:00 UTC`" in text
    assert "no asset in the catalog:\n\n- `dbt/models/mart/@team.sql`\n\n" in text
    assert not set("@<") & set("".join(text.partition("\n")[2].split("<sub>")[0].split("`")[::2]))
    github.push(7, changed_file("README.md", "", "email\n"))
    github.tell("synchronize")
    github.tell("synchronize")
    assert "no longer changes" in ours["body"]
    assert (github.comments[7], others[0]["body"]) == ([*others, ours], text)
    assert [call.method for call in github.calls if call.method != "GET"] == [
        "POST",
        "PATCH",
        "PATCH",
    ]
    github.comments[7] = []
    github.push(7, EDIT)
    github.tell("synchronize")
    assert ["`mart.orders`" in each["body"] for each in github.comments[7]] == [True]


@pytest.mark.thorough
def test_nothing_is_said_of_other_files_or_in_public_and_a_cut_list_is_admitted(github):
    github.push(1, changed_file("models/mart/orders.sql", OLD, NEW))
    many = [changed_file(f"dbt/models/{'m' * 200}{n}.sql", "", "") for n in range(3001)]
    github.push(2, *many)
    github.is_private = False
    github.push(3, EDIT)
    for number in (1, 2, 3):
        github.tell("opened", number)
    assert list(github.comments) == [2]
    for admission in ("only 3,000 of the 3,001 files", "Not searched", "and 2,980 more"):
        assert admission in github.comments[2][0]["body"]


def test_a_rate_limit_is_waited_out_and_a_refusal_names_the_privilege(github, wait):
    github.push(7, EDIT)
    limit = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + 600)}
    github.outage, github.may_write = Reply({}, 403, limit), False
    github.tell("opened")
    github.outage = None
    wait(minutes=9)
    assert len(github.calls) == 1
    wait(minutes=2)
    assert "read and write pull requests" in Delivery.objects.get(status="failed").error


def test_a_missed_merge_is_found_by_polling_after_an_outage_and_recorded_once(github, world, wait):
    github.push(1, EDIT)
    github.merge(1)
    wait(days=8)
    asked = connection_checks.sync(COMMAND, Connection.objects.get(name="github"))
    assert asked.sync_report == "Found 0 pull requests to read."
    for number, base in ((7, "main"), (8, "experiment")):
        github.push(number, EDIT, base=base)
        github.merge(number)
    github.outage = Reply({}, 500)
    wait(days=9)
    assert poll(world).sync_outcome == "failed"
    github.outage = None
    wait(minutes=5)
    assert poll(world).sync_report == "Found 2 pull requests to read."
    github.tell("closed")
    change = AssetChange.objects.get()
    assert (change.asset.name, change.link, change.kind) == ("mart.orders", LINK, "sql_edited")
    assert f"{change.happened_at:%d %H:%M}" == "09 05:30"


def test_a_merge_and_the_manifest_that_follows_are_one_likely_cause(github, world, wait):
    build(world, {ORDERS: "success", TEST: "pass", TOTALS: "success"})
    wait(minutes=30)
    github.push(7, EDIT)
    github.merge(7)
    github.tell("closed")
    wait(minutes=30)
    build(world, {ORDERS: "success", TEST: "fail"}, "select null as amount from db.app.raw")
    assert AssetChange.objects.count() == 2
    assert log.history(Incident.objects.get().log_subject).diagnosed_cause().confidence == "likely"


@pytest.mark.thorough
def test_the_approved_diff_completes_its_step_when_merged(github, world, wait):
    github.push(7, changed_file(PATH, "-- a\n" * 9 + OLD, "-- a\n" * 9 + NEW))
    proposal = world.started(diff_step(f"{LINK.upper().replace('HTTPS', 'https')}/files#diff"))
    wait(minutes=1)
    world.warehouse.remove_duplicate()
    github.merge(7)
    github.tell("closed")
    github.tell("closed")
    assert world.receipt(proposal.case).payload.outcome == "verified"
    assert "engineer" in told(proposal)


@pytest.mark.thorough
def test_any_other_merge_is_shown_and_logged_once_and_completes_nothing(github, world, wait):
    said = {
        1: "before this step was approved and started",
        2: "It also changes run.sh.",
        3: "It went into experiment, and not main.",
    }
    github.push(1, EDIT)
    github.push(2, EDIT, changed_file("run.sh", None, "true\n"))
    github.push(3, EDIT, base="experiment")
    github.push(7, EDIT)
    github.merge(1)
    wait(minutes=1)
    links = [f"{LINK[:-1]}{number}" for number in said]
    links.append(LINK.replace("github.com", "git.example.com"))
    proposal = world.started(*(diff_step(link) | {"key": f"s{n}"} for n, link in enumerate(links)))
    assert said[1] in told(proposal)  # With no webhook.
    for number in (2, 3, 7):
        github.merge(number)
    for _ in range(2):
        for number in (1, 2, 3, 7):
            deliver(*github.webhook(number, "closed"))
        world.work()
    assert list(world.steps(proposal).values()) == ["running"] * 4
    lines, page = told(proposal), world.browser("owner").get(proposal.get_absolute_url()).text
    assert [(lines.count(each), each in page) for each in said.values()] == [(1, True)] * 3


APPROVED = unified(PATH, OLD, NEW)
BUSY = f"diff --git a/{PATH} b/{PATH}\nindex 1..2 100644\n{APPROVED}"
CUT = EDIT | {"patch": EDIT["patch"].partition("+and")[0]}
RENAMED = EDIT | {"status": "renamed", "previous_filename": "old.sql"}
REWRITTEN = f"--- a/{PATH}\n+++ b/{PATH}\n@@ -4 +4,2 @@\n-where true\n+where true\n+and paid\n"
QUOTED = APPROVED.replace(f"a/{PATH}", '"a/caf\\303\\251"').replace(
    f"b/{PATH}", '"b/caf\\303\\251"'
)
SLID = "--- a/x\n+++ b/x\n@@ -1,3 +1,5 @@\n a\n+,\n+b\n ,\n c\n"


@pytest.mark.parametrize(
    ("approved", "merged", "said"),
    [
        (BUSY, [EDIT], ""),
        (unified(PATH, OLD, NEW, context=0), [EDIT], ""),
        (REWRITTEN, [EDIT], ""),
        (QUOTED, [EDIT | {"filename": "café"}], ""),
        (SLID, [changed_file("x", "a\n,\nc\n", "a\n,\nb\n,\nc\n")], ""),
        (APPROVED, [changed_file(PATH, *(s.replace("\n", "\r\n") for s in (OLD, NEW)))], ""),
        (APPROVED, [changed_file(PATH, *(s.replace("raw", "new") for s in (OLD, NEW)))], ""),
        (unified("n", None, "a\n"), [changed_file("n", None, "a\n")], ""),
        (unified("n", "-- a\n", None), [changed_file("n", "-- a\n", None)], ""),
        (unified("n", "a\n", ""), [changed_file("n", "a\n", None)], "also changes n"),
        (APPROVED, [changed_file(PATH, OLD, NEW.replace("and paid", " and paid"))], "other lines"),
        (APPROVED, [changed_file(PATH, OLD, f"{NEW}drop table t\n")], "other lines"),
        (
            APPROVED,
            [changed_file(PATH, OLD, OLD.replace("from t\n", "from t\nand paid\n"))],
            "place",
        ),
        (
            unified(PATH, OLD, NEW, context=0),
            [changed_file(PATH, OLD, OLD.replace("from t\n", "from t\nand paid\n"))],
            "place",
        ),
        (APPROVED + unified("n", None, "a\n"), [EDIT], "lacks the approved change to n"),
        (APPROVED, [RENAMED], f"also changes old.sql → {PATH}"),
        (APPROVED, [CUT], "no whole diff"),
        (APPROVED, [EDIT | {"patch": "", "additions": 0}], "no whole diff"),
    ],
)
def test_a_match_is_the_same_lines_in_the_same_place(approved, merged, said):
    files = [File(**each) for each in merged]
    found = " ".join(differences(approved, SimpleNamespace(changed_files=len(files)), files))
    assert said in found
    assert bool(found) == bool(said)
    assert differences(approved, SimpleNamespace(changed_files=len(files) + 1), files)


@pytest.mark.parametrize(
    ("path", "old", "new", "found"),
    [
        (
            "a.sql",
            "",
            "select c.dateOfBirth, ssn, ip_address from c\n",
            "dateOfBirth ssn ip_address",
        ),
        ("a.sql", "select email\n", "select lower(email), iban, tip, shipping\n", ""),
        ("a.sql", "", "select has_phone, email_count, 'ssn' from emails -- salary\n", ""),
        ("a.sql", "", "select * from {{ ref('emails') }} join app.addresses using (id)\n", ""),
        ("a.yml", "", "  - name: last_name\n    description: A phone\n", "last_name"),
        ("a.csv", "id\n1\n", "id,zip\n1,secret_street\n", "zip"),
        ("a.csv", "id\n" * 9, "id\n" * 9 + "secret_street\n", ""),
    ],
)
def test_only_new_columns_with_sensitive_names_are_pointed_out(path, old, new, found):
    assert sensitive_columns(File(**changed_file(path, old, new)), {"iban"}) == found.split()


@pytest.mark.parametrize(
    ("outage", "told", "seconds"),
    [
        (Reply({}, 401), "read and write pull requests", None),
        (Reply({}, 404), "read and write pull requests", None),
        (Reply({}, 301), "has moved", None),
        (Reply({}, 502), "healthy", None),
        (Reply([{"number": 1}]), "not GitHub's answer", None),
        (Reply({}, 429, {"Retry-After": "90"}), "rate", 90),
        (Reply({"message": "You have exceeded a secondary rate limit."}, 403), "rate", 60),
    ],
)
def test_the_connection_test_names_the_remedy(server, outage, told, seconds):
    connection = GitHubConnection(**server.config)
    assert connection.test().startswith("can read")
    with GitHub(connection) as client:
        assert client.pull(404) is None
    server.outage = outage
    with pytest.raises(RateLimited if seconds else ConnectorError, match=told) as refusal:
        connection.test()
    assert getattr(refusal.value, "pause", None) == (seconds and timedelta(seconds=seconds))
