"""A pull request's facts, made from the text of a pipeline file."""

from dataclasses import replace
from textwrap import dedent

from bot.model import Pins, Wishes
from bot.pipeline.load import parse
from bot.policy.rehearsal import imagine

HEAD = "a1" * 20


def facts_of(file, *, changed=None, variants=(), **options):
    base = "0" * 40
    pins = Pins(head_sha=HEAD, base_branch="main", base_tip=base, merge_base=base, changed=changed)
    facts = imagine(parse(dedent(file).encode()), pins, **options)
    run = facts.run.model_copy(update={"wishes": Wishes(variants=list(variants))})
    return replace(facts, run=run)
