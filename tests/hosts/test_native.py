"""The llama.cpp that was built for this CPU, and other things made of its sources."""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import gguf
import pytest
from agreement import completions_agree, vectors_agree
from launch import BUILD, PACKED, QTUNE, Launch
from random_encoder import write_encoder
from random_model import Shape, Tensor, write_tensors
from server import serving

GGML = ("ggml", "ggml-base", "ggml-cpu", "ggml-rpc")


def test_a_real_model(native_programs, real_model, stock, hooked):
    answers = []
    for launch in (hooked, stock):
        with serving(launch, native_programs, real_model) as server:
            answers.append(server.complete("The capital of France is", n_predict=4))
    hooked.assert_took_products()
    assert "Paris" in answers[0]["content"] and completions_agree(*answers)


def test_ggmls_repacking_is_kept_out(native_programs, make_model, stock, hooked):
    model = make_model(["Q4_0"])
    hooked.variables["QTUNE_VARIANT"] = PACKED
    for launch in (hooked, stock):
        options = ["--n-prompt", "8", "--n-gen", "0", "--repetitions", "1", "--verbose"]
        launch.run(native_programs / "llama-bench", "--model", model, *options)
    repacked = re.compile(r"(CPU_REPACK|AMX) model buffer size")
    assert repacked.search(stock.log) and not repacked.search(hooked.log)
    assert hooked.stats["handed_off"] == 0


def test_llama_cpp_python(native_programs, real_model, stock, hooked):
    script = """if True:
        import json, sys, llama_cpp
        threads = {"n_threads": 2, "n_threads_batch": 2}
        model = llama_cpp.Llama(sys.argv[1], logits_all=True, n_ctx=64, **threads)
        text = model("The capital of France is", max_tokens=3, temperature=0)["choices"][0]["text"]
        print(json.dumps([text, model.scores[4].tolist()]))"""
    answers = []
    for launch in (hooked, stock):
        launch.variables["PYTHONPATH"] = str(native_programs.parents[1])
        answers.append(json.loads(launch.run(sys.executable, "-c", script, real_model)))
    hooked.assert_took_products()
    (text, ours), (_, theirs) = answers
    assert "Paris" in text and vectors_agree(ours, theirs)


# To run all cases would take far too long. These have every format, and small operands.
PRODUCTS = (
    r"^type_a=\w+,type_b=f32,(m=16,n=[19],k=256,bs=.(1,1|3,2)|n_mats=4,n_used=2,b=0,m=512,n=1,)"
)
ATTENTION = r"^hsk=(64,hsv=64,nh=4,nr23=.4|72),.*kv=113,nb=(3|32),"


CASES = {
    "matmul": ("MUL_MAT,MUL_MAT_ID", PRODUCTS, 50),
    "attention": ("FLASH_ATTN_EXT", ATTENTION, 50),
    "delta_net": ("GATED_DELTA_NET", r"head_count=.,", 20),
    "convolution": ("SSM_CONV", r"ne_b=.\d,1024,", 10),
}


@pytest.mark.parametrize("operation", CASES)
def test_ggmls_own_cases(native_programs, tmp_path, operation):
    ops, cases, least = CASES[operation]
    bridge = BUILD / "tests/hosts/libbackend_ops_bridge.so"
    variables = {"LD_PRELOAD": f"{bridge}:{BUILD / 'libqtune-ggml.so'}"}
    launch = Launch(tmp_path, variables=variables)
    output = launch.run(native_programs / "test-backend-ops", "-b", "CPU", "-o", ops, "-p", cases)
    passed, ran = map(int, re.search(r"(\d+)/(\d+) tests passed", output).groups())
    counts = launch.stats["operations"][operation]
    assert passed == ran >= least
    assert counts["taken"] > ran / 3 and counts["check"]["failures"] == 0


def test_tensors_have_llama_cpps_roles(native_programs, stock, tmp_path):
    """Every tensor that llama.cpp's own table says is looked up, multiplied or routed."""
    source = (native_programs.parents[1] / "vendor/llama.cpp/src/llama-arch.cpp").read_text()
    names = dict(re.findall(r'\{ *(LLM_TENSOR_\w+), *"(.*?)" *\}', source))
    rows = {"GET_ROWS": 8, "NONE": 8, "MUL_MAT": 16, "MUL_MAT_ID": 24}
    roles = {
        f"{names[key].replace('%d', '0')}.weight": rows[op]
        for key, op in re.findall(r"\{(LLM_TENSOR_\w+), *\{\w+, *GGML_OP_(\w+)\}", source)
        if op in rows and key in names
    }
    tensors = [Tensor(name, (2, m, 32), "Q8_0") for name, m in roles.items()]
    write_tensors(gguf.GGUFWriter(tmp_path / "all.gguf", "llama"), tensors, seed=0)
    groups = json.loads(stock.run(QTUNE, "inspect", "--json", tmp_path / "all.gguf"))["groups"]
    counts = Counter(roles.values())
    assert counts[8] >= 16
    found = {(group["m"], bool(group["experts"])): group["tensors"] for group in groups}
    assert found == {(16, False): counts[16], (24, True): counts[24]}


def test_no_advice_on_an_embedders_generation(native_programs, stock, tmp_path):
    write_encoder(tmp_path / "bert.gguf", Shape(feed_forward=256, kv_heads=4), "Q8_0")
    options = ["--operation", "matmul", "--threads", "1", "--ggml", native_programs]
    summary = stock.run(QTUNE, "--model", tmp_path / "bert.gguf", "--budget", "5", *options)
    assert "prompt" in summary and "generation" not in summary and "--embeddings" in summary


def link(programs, targets, output, *flags):
    folders = (folder for name in targets for folder in programs.parent.rglob(f"{name}.dir"))
    objects = [path for folder in folders for path in folder.rglob("*.o")]
    subprocess.run(["c++", "-fopenmp", "-o", output, *flags, *objects], check=True)
    return output


@pytest.mark.parametrize("is_sealed", [False, True], ids=["open", "sealed"])
def test_llama_and_ggml_in_one_library(native_programs, make_model, stock, hooked, is_sealed):
    """koboldcpp is linked like the open one. The second model must meet no stale pack."""
    flags = ["-shared", *["-Wl,-Bsymbolic-functions"] * is_sealed]
    library = link(native_programs, ["llama", *GGML], hooked.folder / "libwhole.so", *flags)
    client = [sys.executable, Path(__file__).with_name("llama_client.py"), library, "8"]
    models = make_model(seed=0), make_model(seed=1)
    hooked.variables["QTUNE_VARIANT"] = PACKED
    ours, theirs = (
        [json.loads(line)["logits"] for line in launch.run(*client, *models).splitlines()]
        for launch in (hooked, stock)
    )
    if is_sealed:
        assert ours == theirs
        assert f"ggml is linked statically into the library {library}" in hooked.log
    else:
        hooked.assert_took_products()
        assert vectors_agree(ours, theirs) and hooked.stats["packed_bytes_at_exit"] == 0


def test_a_static_program(native_programs, hooked):
    program = hooked.folder / "program"
    link(native_programs, GGML, program, "-s", os.environ["QTUNE_TEST_OBJECT"])
    hooked.run(program)
    assert hooked.log.startswith(
        f"qtune: nothing will get faster: ggml is linked statically into {program}"
    )
    assert hooked.log.count("qtune: ") == 1
    hooked.run("sh", "-c", f"'{program}'; true")
    assert f"never engaged: ggml is linked statically into {program}" in hooked.log
