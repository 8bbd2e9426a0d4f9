// qtune run, with real processes.
#include "tests/dispatch/child.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

static const char *script;

static void shell(void) {
    setenv("qtune", QT_COMMAND, 1);
    setenv("hook", QT_HOOK, 1);
    setenv("sabotaged", QT_SABOTAGED_HOOK, 1);
    setenv("program", QT_PROGRAM, 1);
    execlp("sh", "sh", "-ec", script, NULL);
    REQUIRE(false);
}

static void run_script(const char *text) {
    script = text;
    RUN(shell, "TMPDIR=.");
}

static void preloads_the_hook(void **state) {
    (void)state;
    run_script("mkdir sub; \"$qtune\" run --db my.db -- sh -c 'cd sub; \"$program\"'");
    assert_int_equal(counted("taken"), 1);
    assert_null(strstr(child_log(), "never engaged"));
    assert_non_null(strstr(child_log(), "/my.db"));
    assert_null(strstr(child_log(), "sub/my.db"));
}

static void says_when_the_hook_never_engaged(void **state) {
    (void)state;
    run_script("test \"$(echo in | \"$qtune\" run -- cat)\" = in; QTUNE_LOG=0 \"$qtune\" run true");
    assert_int_equal(occurrences(child_log(), "\n"), 1);
    assert_non_null(strstr(child_log(), "never engaged"));
}

static void passes_on_the_exit_status(void **state) {
    (void)state;
    run_script(
        "\"$qtune\" run -- sh -c 'exit 7' || echo is $? >&2; echo > text;"
        "\"$qtune\" run -- ./text || echo is $? >&2; \"$qtune\" run -- ./none || echo is $? >&2");
    assert_non_null(strstr(child_log(), "is 7\n"));
    assert_non_null(strstr(child_log(), "cannot run ./text: Permission denied\nis 126\n"));
    assert_non_null(strstr(child_log(), "cannot run ./none: No such file or directory\nis 127\n"));
}

// Starts a script under qtune run, signals qtune once the script has printed, and waits until
// neither holds the pipe.
static int status_after(const char *text, int number) {
    int ends[2], status;
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    const pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDOUT_FILENO);
        signal(number, SIG_DFL);
        setenv("QTUNE_LOG", "0", 1);
        setenv("TMPDIR", ".", 1);
        execl(QT_COMMAND, "qtune", "run", "--", "sh", "-c", text, NULL);
        _exit(1);
    }
    close(ends[1]);
    char byte;
    assert_int_equal(read(ends[0], &byte, 1), 1);
    kill(child, number);
    assert_int_equal(read(ends[0], &byte, 1), 0);
    close(ends[0]);
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static void passes_on_signals(void **state) {
    (void)state;
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        assert_int_equal(status_after("trap 'exit 42' TERM INT HUP USR1; echo;"
                                      "for i in $(seq 999); do sleep 0.02; done; echo",
                                      numbers[i]),
                         W_EXITCODE(42, 0));
    static const char *const sleeper = "echo; for i in $(seq 999); do sleep 0.02; done; echo";
    assert_int_equal(status_after(sleeper, SIGTERM), W_EXITCODE(0, SIGTERM));
    assert_int_equal(status_after(sleeper, SIGKILL), W_EXITCODE(0, SIGKILL));
}

static void finds_the_hook_under_any_prefix(void **state) {
    (void)state;
    run_script("p='a b:$c'; mkdir -p \"$p/bin/" QT_BIN_TO_LIB "\"; cp \"$qtune\" \"$p/bin\";"
               "ln -s \"$p/bin/qtune\" link; ./link run true || echo is $? >&2;"
               "cp \"$hook\" \"$p/bin/" QT_BIN_TO_LIB "\"; ./link run \"$program\"");
    assert_non_null(strstr(child_log(), "install qtune again\nis 1\n"));
    assert_int_equal(counted("taken"), 1);
}

static void the_check_catches_a_sabotaged_kernel(void **state) {
    (void)state;
    run_script("mkdir wrong; cp \"$qtune\" \"$sabotaged\" wrong; QTUNE_CHECK=64 wrong/qtune run "
               "\"$program\"");
    assert_in_range(counted("check.failures"), 1, 63);
    assert_int_equal(occurrences(child_log(), "check failed"), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(preloads_the_hook),
        cmocka_unit_test(says_when_the_hook_never_engaged),
        cmocka_unit_test(passes_on_the_exit_status),
        cmocka_unit_test(passes_on_signals),
        cmocka_unit_test(finds_the_hook_under_any_prefix),
        cmocka_unit_test(the_check_catches_a_sabotaged_kernel),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
