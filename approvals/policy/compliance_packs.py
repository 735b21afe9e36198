"""Compliance packs: starting points that match on tags, not certification."""

from collections.abc import Iterator
from typing import Literal

from approvals.policy.facts import Facts
from approvals.policy.vocabulary import Tier

Pack = Literal["finance", "healthcare", "gdpr"]

PACK_NAMES: dict[Pack, str] = {"finance": "finance", "healthcare": "healthcare", "gdpr": "GDPR"}
PACK_TAGS: dict[Pack, dict[str, Tier]] = {
    "finance": {
        "payment": "full",
        "card_data": "full",
        "ledger_change": "full",
        "account_change": "full",
        "financial_report": "quick",
    },
    "healthcare": {
        "patient_data": "full",
        "patient_contact": "full",
        "medical_record": "full",
        "prescription": "full",
        "schedule": "quick",
    },
    "gdpr": {"personal_data": "full", "cross_border": "full", "erasure": "full"},
}


def pack_matches(pack: Pack, facts: Facts) -> Iterator[tuple[Tier, str]]:
    covers = f"The {PACK_NAMES[pack]} pack covers"
    for tag in facts.tags:
        if tier := PACK_TAGS[pack].get(tag):
            yield tier, f"{covers} actions tagged {tag}"
    if pack == "finance" and facts.reversibility == "irreversible" and facts.amount:
        yield "full", f"{covers} spending that cannot be undone"
