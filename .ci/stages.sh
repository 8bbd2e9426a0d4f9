# shellcheck shell=bash
# The stages of `./bootstrap test`. Each builds and tests the CMake preset of its name.
# shellcheck disable=SC2154 # root and venv come from setup.sh

jobs=$(nproc)
logs=$root/build/logs

all_stages=(default asan tsan clang)
for architecture in ppc64le aarch64 x86_64; do
    [ "$architecture" = "$(uname -m)" ] || all_stages+=("$architecture")
done

# Prints why this machine cannot run a stage, or nothing.
obstacle_to() {
    local architecture=$1 missing
    missing=$(missing_packages apt "$architecture" | xargs)
    if [ -n "$missing" ]; then
        echo "it needs Debian's $missing"
    elif [[ $architecture == *64* ]] &&
        ! "$root/tests/tools/cross-sysroot" "$architecture" >"$logs/$1.log" 2>&1; then
        echo "APT has no libraries for $architecture; see $logs/$1.log"
    fi
}

# Sets `spent` to the CPU seconds of this shell's children since the last call. Builds overlap with
# tests, so the clock would not say where the time goes.
count_cpu() {
    local fields before=${cpu_so_far:-0}
    read -ra fields <"/proc/$BASHPID/stat"
    cpu_so_far=$(((fields[15] + fields[16]) / 100))
    spent=$((cpu_so_far - before))
}

build_stage() {
    # One stage runs the hook's C suites in the newest ggml, with its repacking.
    local ggml=$cache/llama-native/build/bin
    [[ $1 == clang && -d $ggml ]] || ggml=$(ggml_folder)
    local options=(-DQTUNE_WERROR=ON -DQTUNE_TESTS=ON "-DPython3_EXECUTABLE=$venv/bin/python"
        "-DQTUNE_TEST_GGML_DIR=$ggml")
    ! has ccache || options+=(-DCMAKE_C_COMPILER_LAUNCHER=ccache)
    # A folder that is configured already keeps its generator.
    CMAKE_GENERATOR=Ninja cmake --preset "$1" --no-warn-unused-cli "${options[@]}" &&
        nice -n 19 cmake --build --preset "$1" --parallel "$jobs"
}

# Prints a line for each stage when it is built: name, CPU seconds, built/broken/skipped, why.
# It runs ahead of the tests at low priority, on whatever cores they leave idle.
build_stages() {
    local stage obstacle result
    for stage in "$@"; do
        result=built
        obstacle=$(obstacle_to "$stage")
        if [ -n "$obstacle" ]; then
            result=skipped
        elif ! build_stage "$stage" >"$logs/$stage.log" 2>&1; then
            result=broken
        fi
        count_cpu
        echo "$stage $spent $result $obstacle"
    done </dev/null
}

# Prints what was skipped, by CTest or inside a cmocka or pytest suite; fails if nothing was.
show_skips() {
    grep -q -E '<skipped|\[  SKIPPED \]|[0-9] skipped' "$1" || return 1
    grep -i 'skip' "$1" | sed -e '/<skipped\|skipped="/d' -e 's/^[[:space:]]*<system-out>//' | sort -u
    sed -n 's/.*<testcase name="\([^"]*\)".*status="notrun".*/not run: \1/p' "$1"
}

# Sets `result` to "passed", "skipped" or "failed".
test_stage() {
    local report=$logs/$1.xml ctest=(ctest)
    # Before GCC 14 and Clang 18, sanitizers crash under the address randomization of new kernels.
    if [[ $1 =~ ^(asan|tsan|clang)$ ]] && setarch -R true 2>/dev/null; then
        ctest=(setarch -R ctest)
    fi
    result=passed
    "${ctest[@]}" --preset "$1" --parallel "$jobs" --output-junit "$report" \
        --test-output-size-passed 1000000 "${ctest_arguments[@]}" </dev/null || result=failed
    if [ "$result" = passed ] && show_skips "$report"; then
        result=skipped
    fi
}

# Reads the lines of build_stages, and ends with a table of results and times.
test_stages() {
    local stage build_seconds result obstacle rows=() status=0
    while read -r stage build_seconds result obstacle; do
        echo "== $stage"
        case $result in
        built) test_stage "$stage" ;;
        broken) cat "$logs/$stage.log" ;;
        skipped) echo "skipped: $obstacle" ;;
        esac
        case $result in
        passed) ;;
        skipped) [ "${CI:-}" != true ] || { result="skipped, which fails with CI=true" status=1; } ;;
        *) status=1 ;;
        esac
        count_cpu
        rows+=("$stage" "$build_seconds" "$spent" "$result")
    done
    echo
    printf '%-14s %12s %12s  %s\n' stage "build CPU s" "test CPU s" result "${rows[@]}"
    return $status
}

# run_stages [STAGE...] [-- ctest's arguments]
run_stages() {
    local stages=() status=0
    while [ $# != 0 ] && [ "$1" != -- ]; do
        if [[ " ${all_stages[*]} " != *" $1 "* ]]; then
            say "there is no stage $1; the stages are: ${all_stages[*]}"
            exit 2
        fi
        stages+=("$1")
        shift
    done
    ctest_arguments=("${@:2}")
    [ ${#stages[@]} != 0 ] || stages=("${all_stages[@]}")

    install_packages build test "${stages[@]}"
    use_venv
    use_llama_cpp
    [[ " ${stages[*]} " != *" default "* ]] || fetch_other_hosts
    [[ ! " ${stages[*]} " =~ \ (default|clang)\  ]] || use_native_host
    local setup_seconds=$SECONDS

    cd "$root" || exit
    mkdir -p "$logs"
    say "building ${stages[*]}; the logs are in $logs"
    # The install test builds a clone, and finds these objects under its own paths.
    export CCACHE_BASEDIR=$root
    build_stages "${stages[@]}" | test_stages || status=1
    echo "$SECONDS s in all, $setup_seconds s of them for set-up."
    return $status
}
