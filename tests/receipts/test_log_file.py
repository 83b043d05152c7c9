"""An export verifies, and each way of tampering with one fails and says why."""

import json
from argparse import Namespace
from contextlib import suppress
from copy import deepcopy
from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from accounts.actors import COMMAND
from accounts.setup import name_delegate
from approvals.requests.delegation import hand_off
from core.errors import Invalid
from receipts import log, log_export, sequencer
from receipts.proof import checkpoints, envelope, keys, log_file, merkle, receipt
from receipts.proof.encoding import NotVerified, canonical, to_base64
from receipts.proof.events import Entry
from receipts.proof.settings_history import Settings, SettingsHistory
from receipts.signing_keys import public_keys, signing_key
from spellbook.cli import verify
from tests.receipts.inline_texts import inlined
from tests.shop import SQL_CLASS, sql
from tests.world import email, manual

_made = {}


def exported(since=None):
    sequencer.place_entries()
    return b"".join(log_export.log_chunks(since)).decode().split("\n")[:-1]


@pytest.fixture
def made(request):
    """A real log, with one fixed incident and one open. Making it once is enough."""
    if not _made:
        world = request.getfixturevalue("world")
        incident = world.fixed().case
        _made["receipt"] = bytes(log.latest_receipt(incident.log_subject).file)
        _made["earlier"] = exported()
        world.started(manual(asset="loader"), approvers=["owner", "governance"])
        _made["lines"] = exported()
    return Namespace(**deepcopy(_made))


@pytest.fixture(autouse=True)
def _database(transactional_db):
    pass


def check(lines, earlier=()):
    return log_file.verify(iter(lines), public_keys(), earlier)


def head_of(lines):
    return log_file.read_header(lines[0], public_keys())[0]


def signed(entries, origin="forged"):
    """What someone with the key and the database could make."""
    return signed_lines([canonical(entry) for entry in entries], origin)


def signed_lines(lines, origin="forged"):
    edge = merkle.Frontier()
    for line in lines:
        edge.append(merkle.leaf_hash(log_file.split(line)[0]))
    note = checkpoints.sign(checkpoints.TreeHead(origin, edge.size, edge.root()), signing_key())
    return [line.decode() for line in [log_file.header(note), *lines]]


def entries_of(lines):
    return [inlined(json.loads(line)) for line in lines[1:]]


def last(entries, event, name=None):
    found = (each for each in reversed(entries) if each["event"] == event)
    return next(each for each in found if name in (None, each["data"].get("name")))


def setting(name, **after):
    return lambda entries: last(entries, "setting.changed", name)["data"]["after"].update(after)


def before_the_last_start(event, **data):
    def rewrite(entries):
        start, previous = last(entries, "step.started"), last(entries, "setting.changed")
        number = start["data"]["settings_version"] = previous["number"] + 1
        added = previous | {"number": number, "event": event, "data": data}
        entries.insert(entries.index(start), added)

    return rewrite


def test_rule_8_the_stop_counts_on_its_own_subject(made):
    def with_stop(*added):
        entries = entries_of(made.lines)
        start = last(entries, "step.started")
        for number, (event, data) in enumerate(added, 1):
            entry = start | {"subject": "stop", "number": number, "event": event, "data": data}
            entries.insert(entries.index(start), entry)
        return signed(entries)

    pulled, lifted = ("stop.pulled", {"reason": "Fire."}), ("stop.lifted", {"note": ""})
    assert check(with_stop(pulled, lifted)).started_steps == 2
    with pytest.raises(NotVerified, match="rule 8: a step started under the stop"):
        check(with_stop(pulled))


def test_a_log_verifies_and_counts_what_it_judged(made):
    found = check(made.lines, [head_of(made.earlier)])
    assert (found.incidents, found.started_steps, found.withheld) == (2, 2, 0)
    assert found.head.size == len(made.lines) - 1
    assert check(signed(entries_of(made.lines))).started_steps == 2


@pytest.mark.parametrize(
    ("rewrite", "said"),
    [
        (setting(email("owner"), active=False), "rule 3: the settings did not let Owner approve"),
        (setting(email("governance"), role="auditor"), "did not let Governance approve"),
        (setting("shop.orders", owner=email("finance")), "started without Finance"),
        (setting("shop.orders", also_approves=["analytics"]), "started without analytics"),
        (setting("shop", autonomy="L1"), "rule 7: “Step fix” records L2, and the settings had L1"),
        (before_the_last_start("stop.pulled", reason="Fire."), "rule 8: .* under the stop"),
        (
            before_the_last_start(
                "setting.changed", section="person", name=email("owner"), before={}, after={}
            ),
            "started without Owner|could no longer approve|rule 3",
        ),
        (lambda e: last(e, "step.started")["data"].update(settings_version=1), "other settings"),
        (lambda e: e.remove(last(e, "token.issued")) or e.pop(3), "settings: Entry 4 is missing"),
        (lambda e: e.append(e[-1]), "missing, doubled or out of order"),
        (lambda e: last(e, "request.decided")["actor"].update(via="api"), "rule 1"),
        (lambda e: last(e, "incident.ended")["data"].update(entries=2), "ending counts 2"),
        (lambda e: e[-1].update(event="step.teleported"), "Verify with a newer one"),
        (lambda e: e[0].pop("actor"), "malformed at actor"),
    ],
)
def test_a_history_forged_with_the_key_still_has_to_keep_the_rules(made, rewrite, said):
    entries = entries_of(made.lines)
    rewrite(entries)
    with pytest.raises(NotVerified, match=said):
        check(signed(entries))


def test_a_stranger_written_into_the_frozen_copies_is_caught_by_the_settings(made):
    entries = entries_of(made.lines)
    people = {role: last(entries, "setting.changed", email(role)) for role in ("oncall", "owner")}
    who = {"kind": "person", "id": people["oncall"]["data"]["after"]["id"]}
    who |= {"name": "Oncall", "email": email("oncall")}
    for entry in entries:
        if entry["subject"] == last(entries, "incident.ended")["subject"]:
            entry["data"] |= {key: [who] for key in ("eligible", "asked") if key in entry["data"]}
            entry["actor"] |= who if entry["event"] == "request.decided" else {}
    with pytest.raises(NotVerified, match="did not let Oncall approve"):
        check(signed(entries))


def test_a_step_with_no_canonical_form_is_refused(made):
    lines = [line.replace("Carry out fix.", r"\ud800") for line in made.lines[1:]]
    with pytest.raises(NotVerified, match="no canonical form"):
        check(signed_lines([line.encode() for line in lines]))


def test_changing_dropping_or_moving_any_line_fails(made):
    lines = made.lines
    for at in range(1, len(lines) - 1, 5):
        changed = lines[at].replace('"at":"2', '"at":"1', 1)
        for middle in ([changed, lines[at + 1]], [lines[at + 1], lines[at]], [lines[at + 1]]):
            with pytest.raises(NotVerified, match=r"changed or moved|its checkpoint"):
                check([*lines[:at], *middle, *lines[at + 2 :]])


def test_a_rewritten_or_shortened_log_fails_against_an_earlier_checkpoint(made):
    earlier, entries = head_of(made.earlier), entries_of(made.lines)
    last(entries, "setting.changed", "payouts")["at"] = "2020-01-01T00:00:00Z"
    rewritten = signed(entries, earlier.origin)
    check(rewritten)
    for lines, old, said in (
        (rewritten, earlier, "history has been rewritten"),
        (made.earlier, head_of(made.lines), "entries have been removed"),
        (signed(entries), earlier, "another log"),
    ):
        with pytest.raises(NotVerified, match=said):
            check(lines, [old])


def test_chains_teams_delegates_and_hand_offs_verify_as_the_settings_then_stood(wait, world):
    name_delegate(world.actor("lead"), world.person("oncall"), timezone.now() + timedelta(days=1))
    proposal = world.propose(manual(), manual("more", asset="revenue"))
    (request,) = world.requests(proposal, "analyst")
    hand_off(world.actor("analyst"), proposal, [request.pk], world.person("finance"))
    world.approve(proposal, "finance")
    world.apply(domains=[{"name": "shop", "escalate_to": [email("director")]}])
    wait(minutes=31)
    world.approve(proposal, "oncall")
    world.work()
    world.apply(people=[{"email": email("oncall"), "active": False}])
    assert check(exported()).started_steps == 2


def test_rule_7_an_unasked_step_needs_its_class_open_at_that_point_in_the_log(world, shop):
    shop.set_level(3)
    shop.open_class(SQL_CLASS)
    shop.propose(sql())
    shop.work()
    lines = exported()
    assert check(lines).started_steps == 1
    for lie in ({"event": "class.closed"}, {"actor": entries_of(lines)[0]["actor"]}):
        entries = entries_of(lines)
        last(entries, "class.opened").update(lie)
        with pytest.raises(NotVerified, match="its class was not open in shop"):
            check(signed(entries))


def test_an_alias_stands_for_its_asset_until_it_is_dropped(made):
    history, entry = (
        SettingsHistory(),
        last(entries_of(made.lines), "setting.changed", "shop.orders"),
    )
    named = entry["data"]["after"] | {"aliases": ["old"]}
    for number, before, after in ((1, None, named), (2, named, named | {"aliases": []})):
        data = entry["data"] | {"before": before, "after": after}
        history.add(Entry.model_validate(entry | {"number": number, "data": data}))
    assert [Settings(history, n).asset("old").owner for n in (0, 1, 2)] == ["", email("owner"), ""]


def test_a_class_may_close_while_an_approved_step_starts(made):
    entries = entries_of(made.lines)
    before_the_last_start("class.closed", domain="shop", change_class="job:a", reason="")(entries)
    last(entries, "step.started")["data"]["settings_version"] -= 1
    assert check(signed(entries)).started_steps == 2


@pytest.mark.thorough
def test_an_export_since_a_day_withholds_quiet_subjects_and_still_verifies(clock, world):
    world.fixed()
    whole = exported()
    clock.shift(timedelta(days=2))
    world.started()
    found = check(exported(timezone.now()), [head_of(whole)])
    old = sum('"subject":"incident/' in line for line in whole)
    assert (found.incidents, found.withheld) == (1, old)


def test_the_log_verifies_after_a_rotation_unless_the_retired_key_signed_it(
    settings, tmp_path, world
):
    settings.SIGNING_KEY_FILE = tmp_path / "key.pem"
    settings.SIGNING_KEY_FILE.write_bytes(keys.new_private_pem())
    before, leaked = exported(), signing_key()
    sequencer.rotate_key(COMMAND.frozen())
    lines = exported()
    assert check(lines, [head_of(before)]).signer == public_keys()[0]
    lines[0] = log_file.header(checkpoints.sign(head_of(lines), leaked)).decode()
    with pytest.raises(NotVerified, match="which it had retired"):
        check(lines)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_command_takes_files_as_people_save_them(made, tmp_path, capsys, encoding):
    def saved(name, text):
        (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
        return tmp_path / name

    pasted = json.loads(made.earlier[0])["checkpoint"].replace("\n\n", "\n").strip()
    arguments = Namespace(
        people=None,
        tsa_root=None,
        accept_gaps=False,
        file=saved("log", "\n".join(made.lines)),
        key=saved("key", keys.public_pem(public_keys())),
        extends=[
            saved("note", pasted),
            saved("receipt", made.receipt.decode()),
            saved("earlier", "\n".join(made.earlier)),
        ],
    )
    verify.verify(arguments)
    said = capsys.readouterr().out
    assert (said.startswith("The log is valid: "), said.count("Extends")) == (True, 3)
    arguments.file = tmp_path / "receipt"
    with pytest.raises(Invalid, match="Only an exported log"):
        verify.verify(arguments)


_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 2**40)
    | st.text(max_size=3)
    | st.sampled_from(["0001-01-01T00:00:00+23:00", "incident/1", "settings", "step.ended"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=3,
)


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


@pytest.mark.thorough
def test_no_signed_nonsense_crashes_either_verifier(made):
    """Signed, because anything else stops at the signature."""

    @given(st.integers(0, 10**6), _VALUES, st.booleans())
    def mangle(choice, value, removes):
        entries = entries_of(made.earlier)
        found = list(places(entries))
        container, key = found[choice * 7919 % len(found)]
        container[key] = value
        if removes:
            del container[key]
        lines = signed(entries)
        with suppress(NotVerified):
            check(lines)
        with suppress(NotVerified):
            receipt.verify(receipt_of(made.receipt, lines), public_keys())

    mangle()


def receipt_of(real, lines):
    """The real receipt, with its entries and their proofs taken from `lines`."""
    payload, edge = json.loads(envelope.unwrap(real, public_keys())[0]), merkle.Frontier()
    stored = [edge.append(merkle.leaf_hash(line.encode())) for line in lines[1:]]
    payload["entries"] = [each for each in payload["entries"] if each["index"] < edge.size]
    for proven in payload["entries"]:
        path = merkle.inclusion_path(proven["index"], edge.size)
        hashes = (merkle.span_hash(span, lambda t: stored[t.last][t.height]) for span in path)
        proven |= {
            "texts": {},
            "entry": json.loads(lines[proven["index"] + 1]),
            "proof": [*map(to_base64, hashes)],
        }
    payload["checkpoint"] = json.loads(lines[0])["checkpoint"]
    return envelope.wrap(canonical(payload), signing_key())
