# shellcheck shell=bash
# A llama.cpp built for this CPU, which repacks weights as conda-forge's does not.
# shellcheck disable=SC2154 # root, cache and venv come from setup.sh

native_targets=(llama-bench llama-batched-bench llama-perplexity llama-quantize llama-imatrix
    llama-server ggml-rpc-server test-backend-ops)

# Another CPU gets another folder.
native_host_folder() {
    local features
    features=$(grep -m1 -E '^(flags|Features|cpu\s)' /proc/cpuinfo | sha256sum | cut -c -8)
    echo "$cache/llama-cpp-python-$(sed 's/.*==\([^ ]*\).*/\1/' \
        "$root/.ci/native-host/requirements.txt")-$features"
}

fetch_native_host() {
    [ ! -d "$1" ] || return 0
    say "fetching llama-cpp-python's source into $1"
    rm -rf "$1.part" &&
        "$venv/bin/python" -m pip download --quiet --disable-pip-version-check --no-deps \
            --no-binary llama-cpp-python --require-hashes --dest "$1.part" \
            --requirement "$root/.ci/native-host/requirements.txt" &&
        tar --extract --touch --no-same-owner --strip-components 1 --directory "$1.part" \
            --file "$1.part"/*.tar.gz &&
        rm "$1.part"/*.tar.gz &&
        # The Python package looks for its libraries here.
        ln -s ../build/bin "$1.part/llama_cpp/lib" &&
        mv "$1.part" "$1"
}

# The package's own folder is put on Python's path, so what it imports goes there too.
fetch_python_dependencies() {
    local list=$root/.ci/native-host/dependencies.txt
    cmp --quiet "$list" "$1/dependencies.txt" ||
        { "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --upgrade \
            --target "$1" --requirement "$list" && cp "$list" "$1"; }
}

build_native_host() {
    [ -x "$1/build/bin/${native_targets[-1]}" ] || say "building llama.cpp for this CPU, once"
    cmake -E copy_if_different "$root/.ci/native-host/CMakeLists.txt" "$1" &&
        { [ -f "$1/build/build.ninja" ] || cmake -S "$1" -B "$1/build" -G Ninja; } &&
        cmake --build "$1/build" --parallel "$(nproc)" --target "${native_targets[@]}"
}

# Links it as llama-native in the cache. With all of it there, this takes a second.
use_native_host() {
    local folder log=$cache/llama-native.log
    folder=$(native_host_folder)
    rm -f "$cache/llama-native"
    if fetch_native_host "$folder" >&2 && fetch_python_dependencies "$folder" >&2 &&
        build_native_host "$folder" >"$log"; then
        ln -s "$folder" "$cache/llama-native"
    else
        say "that failed (see $log): tests that need a llama.cpp built for this CPU are skipped"
    fi
}
