"""What the hook keeps in memory, and how it does without."""

import pytest
from agreement import vectors_agree
from launch import BUILD, PACKED

MIB = 1 << 20
FOUR_BITS_AND_MORE = [
    *("Q4_0", "Q4_1", "Q4_K", "IQ4_NL", "IQ4_XS", "MXFP4", "NVFP4"),
    *("Q5_0", "Q5_1", "Q5_K", "Q6_K", "Q8_0"),
]
# About 64 MiB at 4 bits: large beside the hook's own code and scratch.
LARGE = {"layers": 8, "width": 1024, "feed_forward": 4096, "heads": 16, "kv_heads": 1}


@pytest.fixture
def compare(evaluate, stock, hooked):
    """Runs a model with packs, and then as stock. The logits must agree."""

    def run(model, prompt_tokens=40):
        hooked.variables.setdefault("QTUNE_VARIANT", PACKED)
        [ours], [theirs] = (
            evaluate(launch, model, prompt_tokens=prompt_tokens) for launch in (hooked, stock)
        )
        hooked.assert_took_products()
        assert vectors_agree(ours["logits"], theirs["logits"])
        return ours, theirs

    return run


def test_a_hundred_loads(evaluate, make_model, stock, hooked):
    """Models of one shape come to lie at the same addresses, where a stale pack would be found."""
    models = [make_model(seed=0), make_model(seed=1), make_model(["Q5_K"], seed=2, tied=True)]
    hooked.variables["QTUNE_VARIANT"] = PACKED
    # Otherwise malloc keeps tens of megabytes in reserve, of which a varying part is resident.
    hooked.variables["MALLOC_MMAP_THRESHOLD_"] = "65536"
    loads = evaluate(hooked, *(models[i % 3] for i in range(100)), prompt_tokens=3)
    hooked.assert_took_products()

    assert len(loads) == 100
    for i, expected in enumerate(evaluate(stock, *models, prompt_tokens=3)):
        assert vectors_agree(loads[i]["logits"], expected["logits"])
        assert all(load["logits"] == loads[i]["logits"] for load in loads[i::3])
    assert not vectors_agree(loads[0]["logits"], loads[1]["logits"])

    smallest = min(model.stat().st_size for model in models)
    assert smallest / 2 < hooked.stats["packed_bytes"] < 2 * smallest
    assert hooked.stats["packed_bytes_at_exit"] == 0
    resident = [load["resident_when_freed"] for load in loads]
    assert min(resident[-10:]) - min(resident[10:20]) < smallest


@pytest.mark.parametrize("name", FOUR_BITS_AND_MORE)
def test_resident_memory(compare, make_model, hooked, name):
    hooked.variables["QTUNE_CHECK"] = "0"  # it would read the originals back in
    model = make_model([name], **LARGE)
    size = model.stat().st_size
    ours, stock = compare(model, prompt_tokens=1)
    assert hooked.stats["packed_bytes"] > 0.9 * size
    assert ours["resident"] <= 1.15 * size + (stock["resident"] - size)


def test_the_most_rewarding_weights_fill_the_budget(compare, make_model, hooked):
    """A pack saves a grid format its table lookups, and Q8_0 next to nothing."""
    hooked.variables |= {"QTUNE_PACK_MB": "1", "QTUNE_LOG": "2"}
    compare(make_model(["Q8_0", "IQ2_XS"], layers=4))
    refused = [line for line in hooked.log.splitlines() if "over the budget" in line]
    assert refused and all(" of Q8_0 " in line for line in refused)
    assert hooked.stats["refused_packs"] == len(refused)
    assert 0.9 * MIB < hooked.stats["packed_bytes"] <= MIB
    assert f"({len(refused)} without room for a pack; see QTUNE_PACK_MB)" in hooked.log


def test_no_budget(compare, make_model, hooked):
    hooked.variables |= {"QTUNE_PACK_MB": "0", "QTUNE_VARIANT": "standard"}
    compare(make_model())
    assert hooked.stats["packed_bytes"] == 0
    assert hooked.stats["handed_off"] == 0


def test_many_tensors(compare, make_model, hooked):
    compare(make_model(["Q8_0"], layers=60, width=64, feed_forward=64), prompt_tokens=4)
    assert "qtune: 421 weights packed" in hooked.log


@pytest.mark.parametrize("limit", ["--data", "--as"])
def test_a_model_larger_than_the_memory_allowed(compare, evaluate, make_model, hooked, limit):
    """Under a ulimit that leaves room for half the model, the rest runs from its mapping."""
    model = make_model(["Q8_0"], **LARGE)
    size = model.stat().st_size
    hooked.variables |= {"QTUNE_VARIANT": "standard", "QTUNE_PACK_MB": "0"}
    hooked.variables["MALLOC_ARENA_MAX"] = "1"  # further arenas count as used, but are optional
    [without_packs] = evaluate(hooked, model, prompt_tokens=1)

    allowed = without_packs["data" if limit == "--data" else "mapped"] + size // 2
    hooked.prefix = ["prlimit", f"{limit}={allowed}", *hooked.prefix]
    hooked.variables |= {"QTUNE_VARIANT": PACKED, "QTUNE_PACK_MB": "1000"}
    compare(model, prompt_tokens=1)
    assert 0 < hooked.stats["packed_bytes"] < size / 2
    assert hooked.stats["refused_packs"] > 0
    assert hooked.stats["failed_allocations"] == 0


def test_a_failed_allocation(evaluate, make_model, stock, hooked):
    hooked.variables["LD_PRELOAD"] = str(BUILD / "tests/hosts/librefuse_mappings.so")
    hooked.variables["QTUNE_VARIANT"] = PACKED
    model = make_model()
    [ours], [theirs] = evaluate(hooked, model), evaluate(stock, model)
    assert vectors_agree(ours["logits"], theirs["logits"])
    assert hooked.stats["packed_bytes"] == 0
    assert hooked.stats["refused_packs"] == 15
    assert hooked.stats["failed_allocations"] == 1
    assert hooked.log.count("qtune: out of memory for packs") == 1
