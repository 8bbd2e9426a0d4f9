// An RPC worker has no file for its weights. Their originals are erased, and each way in which a
// worker can read or write them must first bring them back.
#include "tests/dispatch/child.h"
#include "tests/dispatch/rig.h"

#include <string.h>

bool worker_computes(struct ggml_backend *backend, struct ggml_cgraph *graph);

// The matrix is packed in several rounds, and the experts in several steps.
enum { K = 1024, M = 4001, EXPERT_ROWS = 333, EXPERTS = 9, ROOM = 5 << 20 };

static struct rig rig;
static tensor *weights[2], *products[2];
static char contents[2][ROOM], found[ROOM];

static bool is_erased(int index) {
    return !is_resident((char *)weights[index]->data + ggml_nbytes(weights[index]) / 2);
}

static void multiply(void) {
    rig_new_graph(&rig);
    products[0] = rig_product(&rig, weights[0], rig_input(&rig, K, 1, 1, 1));
    products[1] =
        rig_add(&rig, ggml_mul_mat_id(rig.context, weights[1], rig_input(&rig, K, 1, 1, 1),
                                      rig_ids(&rig, 2, 1, EXPERTS)));
    REQUIRE(worker_computes(rig.cpu, rig.graph));
}

static void start(void) {
    rig_open(&rig, THREADS(3));
    weights[0] = rig_weight(&rig, QT_Q8_0, K, M, 1, 1);
    weights[1] = rig_weight(&rig, QT_Q6_K, K, EXPERT_ROWS, EXPERTS, 1);
    for (int i = 0; i < 2; i++)
        memcpy(contents[i], weights[i]->data, ggml_nbytes(weights[i]));
    multiply();
    REQUIRE(is_erased(0) && is_erased(1));
}

static bool is_back(int index) {
    return !memcmp(weights[index]->data, contents[index], ggml_nbytes(weights[index]));
}

static void got(void) {
    start();
    multiply();
    ggml_backend_tensor_get(weights[1], found, 5000, 100000);
    REQUIRE(!memcmp(found, contents[1] + 5000, 100000) && is_back(1) && is_erased(0));
    ggml_backend_tensor_get(weights[0], found, 0, 1);
    REQUIRE(is_back(0) && is_right(products[0]) && is_right(products[1]));
    multiply();
    REQUIRE(is_back(0) && is_back(1));
    rig_close(&rig);
}

static void read_by_a_later_graph(void) {
    start();
    const size_t row = weights[0]->nb[1];
    tensor *rows =
        ggml_view_4d(rig.context, weights[0], K, 8, 1, 1, row, 8 * row, 8 * row, 99 * row);
    rig_new_graph(&rig);
    rig_product(&rig, rows, rig_input(&rig, K, 1, 1, 1));
    REQUIRE(worker_computes(rig.cpu, rig.graph) && is_back(0) && is_erased(1));
    rig_close(&rig);
}

static void written_in_part(void) {
    start();
    const size_t row = weights[0]->nb[1];
    memcpy(contents[0] + 50 * row, contents[0], row);
    ggml_backend_tensor_set(weights[0], contents[0], 50 * row, row);
    REQUIRE(is_back(0) && is_erased(1));
    multiply();
    REQUIRE(is_erased(0));
    ggml_backend_tensor_get(weights[0], found, 0, 1);
    REQUIRE(is_back(0) && is_right(products[0]));
    rig_close(&rig);
}

// The allocator gets back memory that it can use.
static void freed(void) {
    start();
    ggml_backend_buffer_free(rig.weights.buffer);
    rig.weights.buffer = NULL;
    memset(rig.weights.memory, 1, rig.weights.used);
    rig_close(&rig);
}

static void originals_come_back_for_every_reader(void **state) {
    (void)state;
    void (*const scenarios[])(void) = {got, read_by_a_later_graph, written_in_part, freed};
    for (size_t i = 0; i < QT_COUNT(scenarios); i++) {
        RUN(scenarios[i], PACKED);
        assert_null(strstr(child_log(), "beside their originals"));
    }
}

static void without_a_way_back(void) {
    rig_open(&rig, THREADS(2));
    tensor *y =
        rig_product(&rig, rig_weight(&rig, QT_IQ2_XS, K, 100, 1, 1), rig_input(&rig, K, 1, 1, 1));
    REQUIRE(worker_computes(rig.cpu, rig.graph) && is_right(y));
    rig_close(&rig);
}

static void other_formats_are_kept_and_charged(void **state) {
    (void)state;
    RUN(without_a_way_back, PACKED);
    assert_non_null(strstr(child_log(), "1 of them beside their originals"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(originals_come_back_for_every_reader),
        cmocka_unit_test(other_formats_are_kept_and_charged),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
