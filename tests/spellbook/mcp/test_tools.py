import json

import jsonschema
import pytest
from django.db import connection
from django.test import Client

from accounts.actors import COMMAND
from approvals.cases.endings import close_unverified
from approvals.models import Case, Proposal
from catalog.models import Asset, AssetChange, ColumnEdge, Edge
from catalog.query_permissions import allow
from catalog.selectors import asset_by_name
from checks.models import CheckRun
from checks.probes import MAX_CONCURRENT
from receipts import sequencer
from receipts.models import Receipt
from receipts.proof import events, keys
from receipts.proof.receipt import verify
from spellbook.mcp.conventions import REPLY_SIZE
from tests.agents import Assistant, Refusal
from tests.imports.samples import load, manifest
from tests.shop import sql
from tests.world import draft, email, hold, manual, together

SYMPTOM = {"asset": "shop.orders", "symptom": "Orders are doubled"}
DOUBLES = {"kind": "unique", "asset": "shop.orders", "column": "id"}


def names(page):
    return [item["name"] for item in page["items"]]


def test_every_tool_is_described_and_typed(assistant):
    tools = {tool["name"]: tool for tool in assistant.post("tools/list").json()["result"]["tools"]}
    for tool in tools.values():
        assert tool["description"]
        assert tool["inputSchema"]["additionalProperties"] is False
        assert "$ref" not in json.dumps(tool)
    assert (
        "title"
        in tools["list_incidents"]["outputSchema"]["properties"]["items"]["items"]["properties"]
    )
    probe = tools["run_quality_check"]["inputSchema"]
    jsonschema.validate({"probe": DOUBLES}, probe)
    assert "sql" not in json.dumps(probe)


def test_the_endpoint_takes_only_posts_of_json_from_its_own_origin(world, assistant):
    def status(body="{}", content_type="application/json", **headers):
        return assistant.http.post("/mcp", body, content_type, headers=headers).status_code

    assert assistant.http.get("/mcp").status_code == 405
    assert status(Origin="https://elsewhere.example.com") == 403
    assert status(Host="elsewhere.example.com") == 400
    assert (
        status("{") == status("[]") == status(b"\xff") == status(content_type="text/plain") == 400
    )
    assert status(" " * 3 * 2**20) == 413
    assert (
        world.browser("admin").post("/mcp").status_code == Client().post("/mcp").status_code == 401
    )


def test_errors_say_how_to_correct_the_call(world, assistant):
    incident = world.open().pk
    for tool, arguments, said in [
        ("get_root_causes", {}, "Did you mean “get_root_cause”"),
        ("get_root_cause", {}, "incident: is required"),
        ("get_root_cause", {"incident_id": 1}, "Did you mean “incident”"),
        ("get_root_cause", {"incident": 10**30}, "There is no incident"),
        ("explain_table", {"asset": "shop.order"}, "Did you mean “shop.orders”"),
        ("explain_table", {"asset": "a\x00"}, "control character"),
        ("list_incidents", {"domain": "shops"}, "Did you mean “shop”"),
        ("get_audit_trail", {"event": "request.decide"}, "Did you mean “request.decided”"),
        ("run_quality_check", {}, "Give checks"),
        ("run_quality_check", {"checks": ["id-uniq"]}, r"checks\[0\].*“id-unique”"),
        ("run_quality_check", {"probe": DOUBLES | {"asset": "revenue"}}, "probe.asset: .*no conn"),
        ("get_check_runs", {"runs": [10**30]}, "There is no check run"),
        ("monitor_metrics", {"metric": "id-unique"}, "Use run_quality_check"),
        ("get_receipt", {"incident": f"INC-{incident}"}, "One is sealed when it ends"),
        (
            "remediate",
            {"incident": incident} | draft(manual(undo="")),
            r"steps\[0\]: needs an undo",
        ),
    ]:
        with pytest.raises(Refusal, match=said):
            assistant.call(tool, **arguments)


def test_a_symptom_is_measured_before_it_opens_an_incident(world, assistant):
    assistant.record_change(asset="loader", summary="Failed batches are now retried.")
    report = SYMPTOM | {"checks": ["id-unique"], "details": "It is the loader, I am sure."}
    first = assistant.diagnose_incident(**report)
    assert (first["outcome"], first["findings"]) == ("measuring", None)
    assert assistant.diagnose_incident(**report)["runs"] == first["runs"]
    world.work()
    assistant.diagnose_incident(**report)
    findings = assistant.diagnose_incident(**report)["findings"]
    assert findings["incident"]["id"] == Case.objects.get().pk
    assert findings["causes"][0]["asset"] == "loader"
    assert findings["measured"]["symptoms"]["items"][0]["shape"] == "duplicates"
    (claim,) = findings.pop("claimed")["statements"]["items"]
    assert (claim["by"], "I am sure" in claim["text"]) == ("bot (agent)", True)
    assert "I am sure" not in json.dumps(findings)


def test_reports_join_the_incident_upstream_unless_they_are_separate(world, assistant):
    first, second = together(*[lambda: assistant.diagnose_incident(**SYMPTOM)] * 2)
    assert first["findings"]["incident"] == second["findings"]["incident"]
    assert first["findings"]["causes"] == first["findings"]["measured"]["symptoms"]["items"] == []
    below = {"asset": "payouts", "symptom": "Payouts are too high"}
    joined = assistant.diagnose_incident(**below)
    assert (joined["outcome"], joined["findings"]["incident"]["asset"]) == ("joined", "shop.orders")
    assert assistant.diagnose_incident(**below, is_separate=True)["outcome"] == "opened"
    assert assistant.list_incidents(domain="shop")["total"] == 2


@pytest.mark.parametrize(("level", "is_diagnosed"), [("L0", False), ("L1", True)])
def test_rule_7_the_level_limits_what_an_agent_gets_and_does(world, assistant, level, is_diagnosed):
    world.apply(domains=[{"name": "shop", "autonomy": level}])
    world.run_check("has-rows")
    assistant.record_change(asset="loader", summary="Failed batches are now retried.")
    world.run_check("id-unique")
    findings = assistant.diagnose_incident(**SYMPTOM)["findings"]
    assert bool(findings["causes"]) == is_diagnosed
    assert "only people propose" in findings["next"]
    for dry_run in (False, True):
        with pytest.raises(Refusal, match="only from L2"):
            assistant.remediate(incident=findings["incident"]["id"], **draft(), dry_run=dry_run)


def test_a_probe_measures_and_is_logged_but_raises_no_alarm(world, assistant):
    started = assistant.run_quality_check(checks=["has-rows"], probe=DOUBLES)
    assert len(started["unfinished"]) == CheckRun.objects.values("scan").distinct().count() == 2
    world.work()
    done = assistant.get_check_runs(runs=started["unfinished"])
    assert [(run["status"], run["value"]) for run in done["runs"]] == [("passed", 3), ("failed", 1)]
    assert (done["unfinished"], Case.objects.count()) == ([], 0)
    (entry,) = assistant.get_audit_trail(asset="shop.orders", with_data=True)["items"]
    assert entry["summary"] == "bot (agent) probed shop.orders with a unique check"
    assert entry["data"]["definition"]["rule"] == {"kind": "unique", "column": "id"}


def test_no_sql_of_an_agents_reaches_the_warehouse_through_a_probe(world, assistant):
    allow(world.actor("owner"), asset_by_name("shop.orders"), world.actor("bot").agent)
    for probe in ({"kind": "metric", "sql": "SELECT 1"}, DOUBLES | {"where": "true"}):
        with pytest.raises(Refusal, match=r"no kind “metric”|not a known field"):
            assistant.run_quality_check(checks=["id-unique"], probe=probe)
    assert not CheckRun.objects.exists()
    quoted = {"kind": "pattern", "column": "email", "never_matches": "x' OR 'a'='a"}
    ids = [
        assistant.run_quality_check(probe=DOUBLES | probe)["unfinished"][0]
        for probe in ({"column": "id + 1"}, quoted)
    ]
    world.work()
    column, pattern = assistant.get_check_runs(runs=ids)["runs"]
    assert (column["status"], "has no column" in column["summary"]) == ("error", True)
    assert (pattern["status"], pattern["value"]) == ("passed", 0)


def test_probes_cannot_fill_the_workers(assistant):
    rows = {"kind": "row_count", "asset": "shop.orders"}
    for least in range(MAX_CONCURRENT):
        assistant.run_quality_check(probe=rows | {"min": least})
    with pytest.raises(Refusal, match="probes are under way"):
        assistant.run_quality_check(checks=["id-unique"], probe=DOUBLES)
    assert CheckRun.objects.count() == MAX_CONCURRENT


def test_metric_points_are_recorded_and_judged(world, assistant):
    world.apply(checks=[{"name": "sales", "asset": "revenue", "kind": "metric", "min": 10}])
    points = [{"value": 12, "at": "2020-01-01T00:00:00Z"}, {"value": 3}]
    judged = assistant.monitor_metrics(metric="sales", points=points)
    assert judged["check"]["latest_run"]["status"] == "failed"
    assert [(p["value"], p["is_anomalous"]) for p in judged["points"]["items"]] == [
        (3, True),
        (12, False),
    ]
    assert Assistant(world.token(scopes=["read"])).monitor_metrics(metric="sales") == judged
    writer = Assistant(world.token(scopes=["ingest"]))
    assert writer.monitor_metrics(metric="sales", points=points[:1])["points"] is None
    world.work()
    assert assistant.list_incidents()["items"][0]["asset"] == "revenue"


def test_lineage_radius_and_impact_follow_columns(world, assistant):
    world.apply(
        assets=[{"name": "mailer", "kind": "job", "reads": ["shop.orders"], "acts_at": "10:00 UTC"}]
    )
    for reader, read, made in (("revenue", "id", "orders"), ("mailer", "email", "to")):
        ends = {"upstream": asset_by_name("shop.orders"), "downstream": asset_by_name(reader)}
        ColumnEdge.objects.create(**ends, upstream_column=read, downstream_column=made)
    hops = assistant.trace_cross_platform_lineage(asset="revenue")["items"]
    assert [hop["path"] for hop in hops] == [
        ["shop.orders", "revenue"],
        ["revenue", "payouts"],
        ["loader", "shop.orders", "revenue"],
    ]
    up = assistant.trace_cross_platform_lineage(asset="mailer", direction="upstream", column="TO")
    assert [(hop["columns"], hop["is_assumed"]) for hop in up["items"]] == [
        (["email"], False),
        (None, True),
    ]
    radius = assistant.blast_radius_analysis(asset="shop.orders", limit=2)
    assert (radius["kinds"], radius["acts_first"]["name"]) == ({"job": 1, "table": 2}, "mailer")
    assert (radius["downstream"]["total"], radius["downstream"]["next_offset"]) == (3, 2)
    impact = assistant.assess_impact(asset="shop.orders", kind="column_removed", columns=["id"])
    assert names(impact["radius"]["downstream"]) == ["revenue", "payouts"]
    assert (impact["owners"], impact["unchecked"]) == ({"analytics": 1, email("finance"): 1}, 2)
    added = assistant.assess_impact(asset="shop.orders", kind="column_added", columns=["new"])
    assert (added["radius"]["downstream"]["total"], added["unowned"]) == (3, 1)
    with pytest.raises(Refusal, match="Did you mean “email”"):
        assistant.assess_impact(asset="shop.orders", columns=["id", "emial"])
    table = assistant.explain_table(asset="shop.orders")
    assert (table["owner"], table["level"]) == (email("owner"), "L2 propose")
    assert (names(table["columns"]), table["checks"]["total"]) == (["email", "id"], 2)
    assert names(assistant.search_assets(query="analytics")) == ["revenue"]


def test_a_denial_comes_back_with_its_reason_and_a_revision_asks_again(world, assistant):
    sent = {"incident": world.open().pk} | draft(hold(), manual())
    first = assistant.remediate(**sent)
    assert first["must_approve"] == [email("finance"), email("owner")]
    assert assistant.remediate(**sent) == first  # A retry.
    proposal = Case.objects.get().proposals.get()
    world.approve(proposal, "finance")
    world.deny(proposal, "owner", "Keep a copy first.")
    denial = {"step": "fix", "by": email("owner"), "reason": "Keep a copy first."}
    assert assistant.get_proposal(proposal=proposal.pk)["denials"] == [denial]
    sent |= draft(hold(), manual(instructions="Copy, then delete."))
    with pytest.raises(Refusal, match="with revises: 1"):
        assistant.remediate(**sent)
    second = assistant.remediate(**sent, revises=1)["submitted"]
    assert (second["must_approve"], second["denials"]) == ([email("owner")], [])
    assert assistant.withdraw_proposal(proposal=proposal.pk)["proposal"]["status"] == "withdrawn"
    with pytest.raises(Refusal, match="no proposal to revise"):
        assistant.remediate(**sent, revises=2)


def every_row():
    """But for the token's own bookkeeping, which any request moves."""
    tables = set(connection.introspection.table_names()) - {"spellbook_allowance", "accounts_token"}
    with connection.cursor() as cursor:
        return {
            table: cursor.execute(f"SELECT t::text FROM {table} t ORDER BY 1").fetchall()
            for table in tables
        }


def test_rule_10_an_agent_learns_nothing_of_the_rows_off_the_record(world, shop, assistant):
    incident = world.open().pk
    guesses = [f"DELETE FROM shop.prices WHERE 1 / (cents - {n}) = 0" for n in (100, 5)]

    def remediate(statement, **more):
        return assistant.remediate(incident=incident, **draft(sql(statement=statement)), **more)

    right, wrong = (remediate(guess, dry_run=True) for guess in guesses)
    assert right == wrong
    with pytest.raises(Refusal, match="column that does not exist: pence"):
        remediate("UPDATE shop.prices SET pence = 1", dry_run=True)
    shop.allow_queries()
    with pytest.raises(Refusal, match="divided by zero"):
        remediate(guesses[0])
    (step,) = remediate(guesses[1])["submitted"]["proposal"]["steps"]
    assert step["rehearsal"] == "It would delete 1 row in shop.prices. Its limit is 1 row."
    trail = assistant.get_audit_trail(asset="shop.prices", event="asset.rehearsed")["items"]
    assert [(each["actor"]["name"], each["detail"]) for each in trail] == [
        ("bot", guess) for guess in guesses
    ]


@pytest.mark.thorough
def test_a_dry_run_names_the_approvers_and_changes_nothing_at_all(
    world, shop, assistant, settings, monkeypatch
):
    fresh, revised = world.open().pk, shop.propose(manual()).case_id
    world.work()
    before, settings.WAKE_WORKERS = every_row(), True
    monkeypatch.setattr("approvals.proposals.previews.wake", lambda: None)  # Only for its preview.
    monkeypatch.setattr("core.wake._ask_sender", lambda: pytest.fail("The workers were woken."))
    for target in ({"incident": fresh}, {"incident": revised, "revises": 1}):
        tried = assistant.remediate(**target, **draft(hold(), sql()), dry_run=True)
        assert tried["must_approve"] == [email("finance"), email("owner")]
        assert tried["dry_run"][1]["undo"]["kind"] == "row_images"
        assert tried["submitted"] is None
    assert (every_row(), shop.prices()) == (before, [100, None, None])


def test_an_agent_plans_a_change_has_it_undone_and_pulls_the_stop(world, shop, assistant):
    assert "reprice" in names(assistant.list_jobs(writes="shop.prices"))
    change = {"title": "Backfill prices"} | draft(sql(), checks=[])
    planned = assistant.propose_change(**change)["proposal"]
    assert assistant.propose_change(**change)["proposal"] == planned  # A retry.
    assert assistant.list_incidents(kind="change")["total"] == 1
    report = assistant.diagnose_incident(asset="shop.prices", symptom="Prices are missing")
    assert report["outcome"] == "opened"  # A planned change explains no symptom.
    world.work()
    assert shop.prices() == [100, None, None]
    world.approve(Proposal.objects.get(pk=planned["id"]), "owner")
    world.work()
    assert shop.prices() == [100, 1, 1]
    assert assistant.get_receipt(incident=f"CHG-{planned['incident']}")["steps"]["total"] == 1
    undo = assistant.propose_undo(proposal=planned["id"], reason="Wrong price.")
    assert (undo["proposal"]["undoes"], undo["must_approve"]) == (planned["id"], [email("owner")])
    assert assistant.pull_stop(reason="Prices look wrong.")["pulled_by"] == "bot (agent)"
    world.approve(Proposal.objects.get(pk=undo["proposal"]["id"]), "owner")
    world.work()
    stopped = assistant.get_proposal(proposal=undo["proposal"]["id"])["stop_reason"]
    assert (stopped, shop.prices()) == ("Prices look wrong.", [100, 1, 1])
    assert assistant.get_audit_trail(event="stop.pulled")["total"] == 1


def test_an_agent_can_have_a_healed_incident_verified_and_find_it_later(world, assistant):
    proposal = world.started()
    world.report(proposal)
    world.work()
    followed = assistant.get_proposal(proposal=proposal.pk)
    assert followed["measured"]["items"][0]["latest_run"]["status"] == "failed"
    world.warehouse.remove_duplicate()
    assistant.verify_incident(incident=proposal.case_id)
    world.work()
    (past,) = assistant.get_incident_history(asset="shop.orders", only_verified=True)["items"]
    assert (past["claimed_cause"], past["fix"]) == ("A retry.", ["Step fix"])
    assert assistant.get_incident_history(query="masking")["total"] == 0
    decided = assistant.get_audit_trail(incident=past["incident"], event="request.decided")
    assert [entry["actor"]["email"] for entry in decided["items"]] == [email("owner")]


def test_a_receipt_is_still_served_after_the_key_was_rotated(settings, tmp_path, world, assistant):
    settings.SIGNING_KEY_FILE = tmp_path / "key.pem"
    settings.SIGNING_KEY_FILE.write_bytes(keys.new_private_pem())
    world.fixed()
    sequencer.rotate_key(COMMAND.frozen())
    incident = Case.objects.get()
    (proof,) = assistant.get_receipt(incident=incident.pk)["measured"]["items"]
    assert (proof["check"], proof["after"]["status"]) == ("id-unique", "passed")
    trusted = keys.read_trusted(
        assistant.get_receipt_file(incident=incident.pk)["public_key"].encode()
    )
    assert verify(bytes(Receipt.objects.get().file), trusted).payload.outcome == "verified"


def test_long_results_fit_a_models_context_and_pages_lose_nothing(world, assistant):
    incident, comments = world.open().pk, [f"{n} {'word ' * 1900}end" for n in range(8)]
    for text in comments:
        assistant.add_comment(incident=incident, text=text)
    found, offset = [], 0
    while offset is not None:
        page = assistant.get_audit_trail(event="incident.comment", offset=offset)
        assert len(json.dumps(page)) < REPLY_SIZE
        found, offset = found + [entry["detail"] for entry in page["items"]], page["next_offset"]
    assert found == comments
    steps = [manual(f"step-{n}", instructions=text) for n, text in enumerate(comments)]
    progress = assistant.remediate(incident=incident, **draft(*steps, evidence=comments))[
        "submitted"
    ]
    assert len(json.dumps(progress)) < REPLY_SIZE
    assert progress["proposal"]["evidence"][0].endswith("more characters were cut to fit]")
    rest = assistant.get_proposal(
        proposal=progress["proposal"]["id"], offset=progress["next_offset"]
    )
    keys = [step["key"] for page in (progress, rest) for step in page["proposal"]["steps"]]
    assert keys == ["step-0", "step-1", "step-2", "step-3"]


def test_every_tool_refuses_an_argument_that_it_does_not_know(assistant):
    for tool in assistant.post("tools/list").json()["result"]["tools"]:
        with pytest.raises(Refusal, match="stranger: is not a known field"):
            assistant.call(tool["name"], stranger=1)


def test_another_trackers_key_is_not_taken_for_an_incidents(world, assistant):
    incident = world.open().pk
    assert assistant.add_comment(incident=f"inc-{incident}", text="Seen.")["id"] == incident
    for key in (f"JIRA-{incident}", True):
        with pytest.raises(Refusal, match="incident: must be an incident's id"):
            assistant.add_comment(incident=key, text="Seen.")


def test_an_assets_trail_tells_its_changes_in_words_and_has_the_imported_ones(world, assistant):
    load(manifest())
    load(manifest(orders="select 1 as id"))
    (name,) = AssetChange.objects.values_list("asset__name", flat=True)
    assistant.record_change(asset=name, summary="Moved.")
    assistant.record_change(asset="loader", summary=f'"asset":"{name}"')
    imported, claimed = assistant.get_audit_trail(asset=name)["items"]
    assert f"recorded a change to {name}: " in imported["summary"]
    assert claimed["summary"] == f"bot (agent) recorded a change to {name}: Moved."
    assert assistant.get_audit_trail(event="change.recorded")["total"] == 3


def test_rule_12_an_event_that_the_trail_hides_is_not_shown_as_never_having_happened(assistant):
    with pytest.raises(Refusal, match="Only people read"):
        assistant.get_audit_trail(event=events.SettingChanged.event_name)


def test_an_asset_keeps_its_history_when_the_settings_rename_it(world, assistant):
    load(manifest())
    load(manifest(orders="select 1 as id"))
    (old,) = AssetChange.objects.values_list("asset__name", flat=True)
    close_unverified(world.actor("oncall"), world.open(old), "A false alarm.")
    world.work()
    world.apply(assets=[{"name": "renamed", "aliases": [old]}])
    assert assistant.get_incident_history(asset="renamed")["total"] == 1
    assert assistant.get_audit_trail(asset="renamed")["total"] == 1


def test_rule_12_a_vast_blast_radius_fits_and_says_how_much_there_is(world, assistant):
    readers = Asset.objects.bulk_create(Asset(name=f"copy-{n}", kind="table") for n in range(2000))
    origin = asset_by_name("payouts")
    Edge.objects.bulk_create(Edge(upstream=origin, downstream=each) for each in readers)
    radius = assistant.blast_radius_analysis(asset="payouts", limit=200)
    assert len(json.dumps(radius)) < REPLY_SIZE
    assert (radius["kinds"], radius["downstream"]["total"]) == ({"table": 2000}, 2000)
