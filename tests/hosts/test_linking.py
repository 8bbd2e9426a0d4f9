"""A program that is linked with an installed libqtune-ggml.a, by the flags of pkg-config."""

import os
import shlex
import subprocess

import numpy as np
from agreement import vectors_agree
from launch import BUILD, Launch


def installed_flags(prefix):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True)
    [description] = prefix.rglob("qtune-ggml.pc")
    environment = os.environ | {"PKG_CONFIG_PATH": str(description.parent)}
    command = ["pkg-config", "--libs", "qtune-ggml"]
    return shlex.split(subprocess.check_output(command, env=environment, text=True))


def test_the_same_object_with_and_without_the_hook(library, stock, tmp_path):
    ggml = [library.with_name(name) for name in ("libggml-cpu.so", "libggml-base.so")]
    ggml += [f"-Wl,-rpath,{library.parent}", "-Wl,--allow-shlib-undefined"]
    linked = Launch(tmp_path, variables={"QTUNE_VARIANT": "standard"})
    results = []
    for launch, flags in ((linked, installed_flags(tmp_path / "prefix")), (stock, [])):
        program = launch.folder / "program"
        link = ["cc", "-o", program, os.environ["QTUNE_TEST_OBJECT"], *flags, *ggml]
        subprocess.run(link, check=True)
        assert b"libqtune" not in subprocess.check_output(["ldd", program])
        results.append(np.array(launch.run(program).split(), float))
    linked.assert_took_products()
    assert vectors_agree(*results)
