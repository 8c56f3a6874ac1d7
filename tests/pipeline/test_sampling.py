import math
import random

import pytest

from groundwatch.records import Interaction
from groundwatch.sampling import Sampler, SamplingOptions

N = 20_000


def interaction(trace_id, **fields):
    return Interaction(query="q", chunks=[], answer="a", trace_id=f"{trace_id:032x}", **fields)


def random_ids(n=N):
    rng = random.Random(1)
    return [rng.getrandbits(128) for _ in range(n)]


IDS = {
    "random": random_ids(),
    "sequential": range(1, N + 1),
    "kept by the SDK's 10% sampler": [i >> 64 << 64 | (i & (2**64 - 1)) // 10 for i in random_ids()],
    "kept by a consistent 10% sampler": [i >> 56 << 56 | (2**56 - 1 - (i & (2**56 - 1)) // 10) for i in random_ids()],
}


@pytest.mark.parametrize("kind", IDS)
@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5])
def test_the_rate_holds_within_binomial_bounds(kind, rate):
    sampler = Sampler(SamplingOptions(rate=rate))
    kept = sum(sampler.choose(interaction(i), 0) is not None for i in IDS[kind])
    assert abs(kept - N * rate) < 3.3 * math.sqrt(N * rate * (1 - rate))


def test_replicas_agree_and_the_salt_changes_the_draw():
    def drawn(salt):
        sampler = Sampler(SamplingOptions(rate=0.5, salt=salt))
        return {i for i in range(1, 200) if sampler.choose(interaction(i), 0)}

    assert drawn("a") == drawn("a") != drawn("b")


@pytest.mark.parametrize("shares", [1, 12])
@pytest.mark.parametrize(("per_minute", "expected"), [(3, 3), (60, 10), (2000, 10)])
def test_the_rate_adapts_to_about_ten_a_minute(per_minute, expected, shares):
    rng, minutes = random.Random(2), 20 if per_minute > 100 else 200
    samplers = [Sampler(SamplingOptions(), shares) for _ in range(shares)]
    now, kept, weight = 0.0, 0, 0.0
    while now < (minutes + 5) * 60:
        now += rng.expovariate(per_minute / 60)
        choice = rng.choice(samplers).choose(interaction(rng.getrandbits(128)), now)
        if choice and now > 300:
            kept, weight = kept + 1, weight + choice.sample.weight
    assert kept / minutes == pytest.approx(expected, rel=0.2)
    assert weight / minutes == pytest.approx(per_minute, rel=0.2)


def test_a_large_app_leaves_a_small_one_its_whole_traffic():
    sampler = Sampler(SamplingOptions())
    for i in range(5000):
        sampler.choose(interaction(i, app="large"), i / 100)
    assert all(sampler.choose(interaction(i, app="small"), 50).sample.rate == 1 for i in range(10))


def test_the_first_matching_rule_gives_the_rate_and_metrics():
    rules = [
        {"app": "shop-*", "environment": "prod", "attributes": {"tier": "gold"}, "rate": 1, "metrics": "grounded"},
        {"app": "shop-*", "rate": 0.9},
    ]
    sampler = Sampler(SamplingOptions(rate=0, rules=rules))
    gold = sampler.choose(interaction(1, app="shop-eu", environment="prod", attributes={"tier": "gold"}), 0)
    other = sampler.choose(interaction(1, app="shop-eu", environment="prod"), 0)
    assert (gold.sample.rate, gold.sample.base_rate, gold.metrics) == (1, 0.9, ["grounded"])
    assert (other.sample.rate, other.metrics) == (0.9, None)
    assert sampler.choose(interaction(1, app="blog"), 0) is None


def test_raising_one_rules_rate_moves_neither_gauge_nor_detector():
    def watch(trial_rate):
        sampler = Sampler(SamplingOptions(rate=0.1, rules=[{"attributes": {"plan": "trial"}, "rate": trial_rate}]))
        scored = []
        for number, trace_id in enumerate(IDS["random"]):
            plan, value = ("trial", 0.2) if number % 4 == 0 else ("paid", 1.0)
            if choice := sampler.choose(interaction(trace_id, attributes={"plan": plan}), 0):
                scored.append((number, value, choice.sample))
        gauge = sum(value * s.weight for _, value, s in scored) / sum(s.weight for *_, s in scored)
        return gauge, [number for number, _, sample in scored if sample.feeds_detector]

    (gauge, fed), (raised_gauge, raised_fed) = watch(0.1), watch(1.0)
    assert gauge == pytest.approx(0.8, abs=0.02) == raised_gauge
    assert fed == raised_fed


def test_a_forced_interaction_that_was_not_drawn_stays_out_of_gauges_and_drift():
    options = SamplingOptions(rate=0.1, rules=[{"attributes": {"flagged": "true"}, "force": True}])
    sampler = Sampler(options)
    samples = [sampler.choose(interaction(i, attributes={"flagged": "true"}), 0).sample for i in range(1, 200)]
    assert options.highest_rate == 1
    assert {(s.weight, s.feeds_detector) for s in samples if s.u >= 0.1} == {(0, False)}
    assert {(s.weight, s.feeds_detector) for s in samples if s.u < 0.1} == {(10, True)}


def test_only_what_no_rule_could_keep_is_dropped_before_assembly():
    assert SamplingOptions(rate=0.1, rules=[{"app": "a", "rate": 0.4}]).highest_rate == 0.4
    assert SamplingOptions(rules=[{"app": "a", "rate": 0.4}]).highest_rate == 1
