// When packs are written. A mapped original leaves the resident set then, which shows it.
#include "tests/dispatch/child.h"
#include "tests/dispatch/rig.h"

#include "dispatch/machine/resources.h"
#include "variants/matmul/reference.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { K = 1024, M = 1024, WEIGHTS = 2, ROOM = 2 << 20 };

struct model {
    struct rig rig;
    struct arena file;
    struct ggml_backend_sched *sched;
    tensor *weights[WEIGHTS];
};

// A Q8_0 weight fills more than half of its room.
static bool is_packed(const struct model *model, int index) {
    return !is_resident((char *)model->weights[index]->data + ROOM / 4);
}

static void fill(struct model *model) {
    for (int i = 0; i < WEIGHTS; i++)
        qt_random_weights(QT_Q8_0, &model->rig.seed, model->weights[i]->data, K * M);
}

static void load(struct model *model, bool read_only) {
    struct rig *rig = &model->rig;
    rig_open(rig, THREADS(2));
    const int file = open("model", O_RDWR | O_CREAT, 0600);
    REQUIRE(file >= 0 && !ftruncate(file, WEIGHTS * ROOM));
    char *memory = mmap(NULL, WEIGHTS * ROOM, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    REQUIRE(memory != MAP_FAILED && !close(file));
    model->file.memory = memory;
    model->file.buffer = ggml_backend_cpu_buffer_from_ptr(memory, WEIGHTS * ROOM);
    ggml_backend_buffer_set_usage(model->file.buffer, GGML_USAGE_WEIGHTS);
    for (int i = 0; i < WEIGHTS; i++) {
        model->file.used = (size_t)i * ROOM;
        model->weights[i] =
            rig_place(&model->file,
                      ggml_new_tensor_4d(rig->context, qt_formats[QT_Q8_0].ggml_type, K, M, 1, 1));
    }
    fill(model);
    REQUIRE(!read_only || !mprotect(memory, WEIGHTS * ROOM, PROT_READ));
    model->sched = ggml_backend_sched_new(&rig->cpu, NULL, 1, 64, false, true);
    REQUIRE(!is_packed(model, 0) && !is_packed(model, 1));
}

// The last product has `outputs` columns, as the output matrix of a language model has.
static tensor *build(struct model *model, int64_t outputs) {
    struct rig *rig = &model->rig;
    rig_new_graph(rig);
    rig_product(rig, model->weights[0], rig_input(rig, K, 2, 1, 1));
    return rig_product(rig, model->weights[1], rig_input(rig, K, outputs, 1, 1));
}

static void finish(struct model *model) {
    const tensor *product = build(model, 1);
    rig_compute(&model->rig);
    REQUIRE(is_right(product));
    ggml_backend_sched_free(model->sched);
    ggml_backend_buffer_free(model->file.buffer);
    munmap(model->file.memory, WEIGHTS * ROOM);
    rig_close(&model->rig);
}

static void warm_up_without_outputs(void) {
    struct model model;
    load(&model, true);
    build(&model, 0);
    rig_compute(&model.rig);
    REQUIRE(is_packed(&model, 0) && is_packed(&model, 1));
    finish(&model);
}

static void the_first_graph_also_packs_what_it_does_not_read(void **state) {
    (void)state;
    RUN(warm_up_without_outputs, PACKED);
    assert_int_equal(counted("taken"), 3);
}

static void reserve_for_a_mapped_model(void) {
    struct model model;
    load(&model, true);
    build(&model, 1);
    for (int round = 0; round < 2; round++) {
        REQUIRE(ggml_backend_sched_reserve(model.sched, model.rig.graph));
        for (int i = 0; i < WEIGHTS; i++)
            REQUIRE(is_packed(&model, i) != qt_has_several_nodes(""));
    }
    finish(&model);
}

static void a_mapped_model_is_packed_before_its_first_graph_on_one_node(void **state) {
    (void)state;
    RUN(reserve_for_a_mapped_model, PACKED);
    assert_int_equal(counted("taken"), 2);
    assert_int_equal(occurrences(child_log(), "2 weights packed"), 1);
}

static void write_after_reserving(void) {
    struct model model;
    load(&model, false);
    build(&model, 1);
    REQUIRE(ggml_backend_sched_reserve(model.sched, model.rig.graph));
    fill(&model);
    finish(&model);
}

static void weights_may_change_until_the_first_graph(void **state) {
    (void)state;
    RUN(write_after_reserving, PACKED);
    assert_int_equal(counted("taken"), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_graph_also_packs_what_it_does_not_read),
        cmocka_unit_test(a_mapped_model_is_packed_before_its_first_graph_on_one_node),
        cmocka_unit_test(weights_may_change_until_the_first_graph),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
