// A program forks while another of its threads is inside the hook.
#include "tests/dispatch/child.h"
#include "tests/dispatch/rig.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

enum { FORKS = 60, SECONDS_TO_DEADLOCK = 60 };

static struct rig rig;
static tensor *unused; // writing to it makes the hook search its weights, and allocates nothing
static atomic_bool is_done;

static void write_weight(void) {
    ggml_backend_tensor_memset(unused, 0, 0, 1);
}

static void *keep_writing(void *nothing) {
    while (!is_done)
        write_weight();
    return nothing;
}

static void fork_beside_a_writer(void) {
    rig_open(&rig, 1);
    tensor *y =
        rig_product(&rig, rig_weight(&rig, QT_Q4_0, 256, 40, 1, 1), rig_input(&rig, 256, 3, 1, 1));
    unused = rig_weight(&rig, QT_Q4_0, 256, 1, 1, 1);
    rig_compute(&rig);
    pthread_t writer;
    REQUIRE(!pthread_create(&writer, NULL, keep_writing, NULL));
    for (int i = 0; i < FORKS; i++) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(SECONDS_TO_DEADLOCK);
            write_weight();
            rig_compute(&rig);
            _exit(!is_right(y));
        }
        int status;
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    }
    is_done = true;
    pthread_join(writer, NULL);
    rig_close(&rig);
}

static void a_child_finds_no_mutex_locked(void **state) {
    (void)state;
    RUN(fork_beside_a_writer, PACKED);
    assert_int_equal(counted("taken"), 1); // the children's graphs are not the parent's
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_child_finds_no_mutex_locked)};
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
