"""llama-server gives the same answers under the hook, whatever its options."""

import os

import pytest
from agreement import LOG_PROBABILITY_ERROR, completions_agree, likeliest, vectors_agree
from launch import BUILD, PACKED, Launch
from random_model import Shape, write_adapter
from server import GENERATED, PROMPT, Server, serving, spelled_for

PROMPTS = [PROMPT[: 15 + 11 * i] for i in range(6)]


@pytest.fixture
def both(programs, stock, hooked):
    """Asks a hooked server and a stock one the same, and returns their answers in that order."""

    def run(model, *options, ask=Server.complete, folder=programs):
        answers = []
        for launch in (hooked, stock):
            with serving(launch, folder, model, *options) as server:
                answers.append(ask(server))
        hooked.assert_took_products()
        return answers

    return run


def complete_together(server):
    return sorted(server.complete(PROMPTS), key=lambda answer: answer["index"])


def assert_all_agree(ours, stock):
    for a, b in zip(ours, stock, strict=True):
        assert completions_agree(a, b)


def test_parallel_slots(both, make_model):
    ours, stock = both(make_model(), "--parallel", "4", ask=complete_together)
    assert len({answer["id_slot"] for answer in ours}) == 4
    assert_all_agree(ours, stock)


def test_an_older_build(both, make_model, older_programs):
    model = make_model(experts=4, experts_used=4)
    assert_all_agree(*both(model, "--parallel", "4", ask=complete_together, folder=older_programs))


def test_a_wrong_kernel_would_be_seen(programs, make_model, stock, tmp_path):
    hook = BUILD / "tests/dispatch/sabotaged/libqtune-ggml.so"
    sabotaged = Launch(tmp_path, variables={"LD_PRELOAD": str(hook)})
    model, answers = make_model(), []
    for launch in (sabotaged, stock):
        with serving(launch, programs, model) as server:
            answers.append(server.complete())
    assert not completions_agree(*answers)
    assert sabotaged.stats["check"]["failures"] > 0


@pytest.mark.parametrize(
    "options",
    [
        "--load-mode none",
        "--load-mode mmap+mlock",
        "--no-repack",
        "--cache-type-k q8_0 --cache-type-v q8_0 --flash-attn on",
        "--cache-type-k q8_0 --flash-attn off",  # the cache is then a product's first operand
        "--ubatch-size 32 --threads-batch 3",
    ],
)
def test_options(both, programs, make_model, hooked, options):
    model = make_model()
    hooked.variables["QTUNE_VARIANT"] = PACKED
    assert completions_agree(*both(model, *spelled_for(programs, options).split()))
    assert "qtune: 15 weights packed" in hooked.log
    assert "failed to mlock" not in hooked.log
    assert hooked.stats["handed_off"] == 0


def test_tied_embeddings(both, make_model, hooked):
    """Tokens are still looked up in the matrix whose pages were given back for a pack."""
    hooked.variables["QTUNE_VARIANT"] = PACKED
    assert completions_agree(*both(make_model(tied=True)))
    assert "qtune: 15 weights packed" in hooked.log


def test_every_expert_for_every_token(both, make_model):
    model = make_model(experts=4, experts_used=4)
    assert_all_agree(*both(model, "--parallel", "4", ask=complete_together))


def test_few_of_many_experts(both, make_model, hooked):
    """Short prompts leave most of the experts without a token.

    Where two experts nearly tie, rounding picks the other one and the logits move far: here for
    about one token in ten. A wrong product would spoil them all.
    """

    def first_tokens(server):
        return [server.complete(PROMPT[:length], n_predict=1) for length in range(1, 80, 2)]

    hooked.variables["QTUNE_LOG"] = "2"
    ours, stock = both(make_model(experts=32, experts_used=2, feed_forward=256), ask=first_tokens)
    assert sum(map(completions_agree, ours, stock)) >= 0.6 * len(stock)
    choices = [line for line in hooked.log.splitlines() if "_exps.weight: n = " in line]
    assert any("handoff" not in line for line in choices)


def test_lora(both, make_model, tmp_path):
    def with_and_without(server):
        return [server.complete(lora=[{"id": 0, "scale": scale}]) for scale in (1, 0, 1)]

    write_adapter(tmp_path / "adapter.gguf", Shape(), rank=4)
    ours, stock = both(make_model(), "--lora", tmp_path / "adapter.gguf", ask=with_and_without)
    assert_all_agree(ours, stock)
    assert not completions_agree(ours[0], ours[1])


def test_embeddings(both, make_model):
    def embed(server):
        return [
            row["embedding"] for row in server.ask("/v1/embeddings", {"input": PROMPTS})["data"]
        ]

    ours, stock = both(make_model(), "--embeddings", "--pooling", "mean", ask=embed)
    assert len(ours) == len(PROMPTS)
    assert vectors_agree(ours, stock)


@pytest.mark.parametrize("draft_seed", [0, 1], ids=["accepted", "rejected"])
def test_a_draft_model(programs, make_model, stock, hooked, draft_seed):
    """Drafted tokens come without probabilities, so a stock server judges each of them."""
    model = make_model()
    draft = ["--model-draft", make_model(seed=draft_seed), "--spec-type", "draft-simple"]
    with serving(hooked, programs, model, *draft, "--spec-draft-p-min", "0") as server:
        answer = server.complete()
    hooked.assert_took_products()
    assert hooked.log.count("weights packed") == 2
    assert len(answer["tokens"]) == GENERATED
    assert answer["timings"]["draft_n"] > 0
    assert (answer["timings"]["draft_n_accepted"] > 1) == (draft_seed == 0)

    with serving(stock, programs, model) as server:
        text = server.ask("/tokenize", {"content": PROMPT, "add_special": True})["tokens"]
        for token in answer["tokens"]:
            step = server.complete(text, n_predict=1)["completion_probabilities"][0]
            odds = likeliest(step)
            assert odds[token] > odds[step["id"]] - LOG_PROBABILITY_ERROR
            text.append(token)


def test_more_threads_than_cores(both, make_model, stock, hooked):
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    hooked.prefix = [*one_core, *hooked.prefix]
    stock.prefix = one_core
    assert completions_agree(*both(make_model(), "--threads", "16"))
