// The pack store: who gets a pack, and what becomes of the original's pages.
#include "dispatch/packs/store.h"

#include "dispatch/machine/resources.h"
#include "dispatch/packs/digest.h"
#include "dispatch/packs/file.h"
#include "dispatch/packs/model_index.h"
#include "dispatch/packs/originals.h"
#include "dispatch/packs/pages.h"
#include "tests/dispatch/child.h"
#include "variants/matmul/variant.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { K = 1024, M = 1024, BYTES = K * M / 32 * 34 };

static const struct qt_plan packed = {
    .shape = {&qt_matmul_operation, QT_Q8_0, {M, K}}, .hold = QT_HOLD_PACKED, .pack_bytes = BYTES};

static void open_store(struct qt_pack_store *store, int64_t budget) {
    qt_pack_store_init(store, &(struct qt_settings){.pack_bytes = budget});
}

static void admit(struct qt_pack_store *store, struct qt_weight *weights, int count,
                  bool others_read) {
    struct qt_tensor_plan *list[8];
    for (int i = 0; i < count; i++) {
        list[i] = &weights[i].tensor;
        list[i]->keeps_original = others_read;
    }
    qt_examine_originals(list, (size_t)count);
    qt_pack_store_admit(store, list, (size_t)count, &(struct qt_admission){0});
}

static void the_most_rewarding_are_packed_first(void **state) {
    (void)state;
    static const double rewards[] = {1, 5, 2, 4, 3};
    struct qt_plan plans[5];
    struct qt_weight weights[5];
    for (int i = 0; i < 5; i++) {
        plans[i] = packed;
        plans[i].reward = rewards[i];
        weights[i] = (struct qt_weight){.tensor = {.slices = 1, .plan = &plans[i]}};
    }
    plans[1].reads_original = true; // so it is charged twice
    weights[3].tensor.slices = 3;   // too large for what is left; smaller ones still get in
    struct qt_pack_store store;
    open_store(&store, 4 * BYTES);
    admit(&store, weights, 5, false);
    for (int i = 0; i < 5; i++) {
        const bool admitted = i == 1 || i == 2 || i == 4;
        assert_int_equal(weights[i].pack != NULL, admitted);
        assert_int_equal(weights[i].tensor.over_budget, !admitted);
    }
    assert_int_equal(store.bytes, 3 * BYTES);
    for (int i = 0; i < 5; i++)
        qt_weight_drop_pack(&weights[i]);
    assert_true(!store.charged && !store.bytes && !store.unwritten);
}

// Packs are not written here, so they take no memory.
static void the_default_budget_follows_what_is_available_now(void **state) {
    (void)state;
    const int64_t slices = qt_available_memory("") / BYTES * 3 / 10;
    assert_true(slices > 0);
    struct qt_weight weights[2] = {{.tensor = {.slices = slices, .plan = &packed}},
                                   {.tensor = {.slices = slices, .plan = &packed}}};
    struct qt_pack_store store;
    open_store(&store, INT64_MAX / 2);
    admit(&store, &weights[0], 1, false);
    admit(&store, &weights[1], 1, false);
    assert_non_null(weights[0].pack);
    assert_true(weights[1].tensor.over_budget);
    qt_weight_drop_pack(&weights[0]);
}

// Memory that is nearly full of the model has room only for the growth that buys most.
static void packs_that_outgrow_their_originals_fit_the_memory(void **state) {
    (void)state;
    static const enum qt_format_id formats[] = {QT_IQ2_XXS, QT_IQ3_S, QT_Q4_K};
    static const double savings[] = {3, 2.5, 0.1};
    struct qt_plan plans[3];
    struct qt_tensor_plan tensors[3], *list[3];
    int64_t model = 0, growth[3];
    for (int i = 0; i < 3; i++) {
        const size_t bytes = qt_matrix_bytes(formats[i], QT_PACKED, M, K);
        plans[i] = (struct qt_plan){qt_matmul_shape(formats[i], M, K, 0), QT_HOLD_PACKED,
                                    .pack_bytes = bytes, .reward = savings[i] / (double)bytes};
        tensors[i] = (struct qt_tensor_plan){.slices = 1, .plan = &plans[i]};
        list[i] = &tensors[i];
        model += (int64_t)qt_original_bytes(list[i]);
        growth[i] = (int64_t)(bytes - qt_original_bytes(list[i]));
    }
    // The first saves most per byte of pack, and the second per byte of growth.
    const struct {
        struct qt_room room;
        bool packed[3];
    } cases[] = {
        {{(int64_t)plans[1].pack_bytes, INT64_MAX, 0}, {true, false, false}},
        {{INT64_MAX, model + growth[0], 0}, {false, true, true}},
        {{INT64_MAX, model + growth[0] + growth[1], 0}, {true, true, true}},
        {{INT64_MAX, model / 2, 0}, {false, false, true}},
    };
    for (size_t c = 0; c < QT_COUNT(cases); c++) {
        qt_share_room(list, 3, cases[c].room);
        for (int i = 0; i < 3; i++)
            assert_int_equal(qt_gets_pack(&tensors[i]), cases[c].packed[i]);
    }
}

static void a_given_budget_leaves_room_for_the_cache(void **state) {
    (void)state;
    struct qt_pack_store store;
    qt_pack_store_init(
        &store, &(struct qt_settings){.pack_bytes = INT64_MAX / 2, .pack_bytes_given = true});
    const struct qt_room room = qt_pack_store_room(&store);
    const int64_t available = qt_available_memory("");
    assert_in_range(room.charges, available / 10 * 6, available / 10 * 9);
    assert_in_range(room.copies, available / 10 * 6, available / 10 * 9);
}

static void the_faster_way_takes_a_weight_without_a_pack(void **state) {
    (void)state;
    struct qt_plan plan = packed;
    const struct qt_tensor_plan tensor = {.plan = &plan};
    assert_true(qt_prefers_repacking(&tensor));
    plan.seconds[QT_HOLD_NATIVE] = 2;
    plan.seconds[QT_HOLD_HOST] = 3;
    assert_false(qt_prefers_repacking(&tensor));
    plan.seconds[QT_HOLD_HOST] = 1;
    assert_true(qt_prefers_repacking(&tensor));
}

static void a_digest_sees_every_bit(void **state) {
    (void)state;
    uint8_t bytes[200] = {0};
    const uint64_t of_zeros = qt_digest(0, bytes, sizeof bytes);
    assert_true(qt_digest(1, bytes, sizeof bytes) != of_zeros);
    assert_true(qt_digest(0, bytes, sizeof bytes - 1) != of_zeros);
    for (size_t bit = 0; bit < 8 * sizeof bytes; bit++) {
        bytes[bit / 8] = (uint8_t)(1 << bit % 8);
        assert_true(qt_digest(0, bytes, sizeof bytes) != of_zeros);
        bytes[bit / 8] = 0;
    }
}

// A whole file of this version, from a qtune that packs one of its formats differently.
static void another_layout_is_not_usable(void **state) {
    (void)state;
    const size_t bytes = qt_pack_table_bytes(1);
    struct qt_pack_table *table = calloc(1, bytes);
    assert_non_null(table);
    table->header =
        (struct qt_pack_header){.version = QT_PACK_VERSION, .count = 1, .file_bytes = bytes};
    memcpy(table->header.magic, QT_PACK_MAGIC, sizeof table->header.magic);
    const struct qt_shape shape = qt_matmul_shape(QT_Q4_K, M, K, 0);
    table->entries[0] = qt_new_pack_entry("w", &shape, 1, QT_HOLD_PACKED);
    for (enum qt_hold hold = QT_HOLD_PACKED; hold <= QT_HOLD_EXPANDED; hold++) {
        table->entries[0].layout = qt_layout_digest(&shape, hold);
        table->header.digest = qt_pack_table_digest(table);
        const int out = open("packs", O_WRONLY | O_CREAT | O_TRUNC, 0600);
        assert_true(write(out, table, bytes) == (ssize_t)bytes && !close(out));
        struct qt_pack_file file;
        struct qt_error flaw = {""};
        assert_true(qt_pack_file_open(&file, "packs", &flaw));
        assert_int_equal(qt_pack_file_is_usable(&file, &flaw), hold == QT_HOLD_PACKED);
        assert_int_equal(strstr(flaw.text, "another layout") != NULL, hold != QT_HOLD_PACKED);
        qt_pack_file_close(&file);
    }
    free(table);
}

// Whatever is cut off or changed, the index neither crashes nor offers a weight that cannot be.
static void an_index_takes_any_file(void **state) {
    (void)state;
    static const char whole[] = "GGUF\3\0\0\0\1\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0"
                                "\1\0\0\0\0\0\0\0k\11\0\0\0\10\0\0\0\1\0\0\0\0\0\0\0"
                                "\2\0\0\0\0\0\0\0ab"
                                "\1\0\0\0\0\0\0\0w\2\0\0\0\40\0\0\0\0\0\0\0\5\0\0\0\0\0\0\0"
                                "\10\0\0\0\100\0\0\0\0\0\0";
    for (size_t trial = 0; trial <= 2 * sizeof whole; trial++) {
        char bytes[sizeof whole];
        memcpy(bytes, whole, sizeof whole);
        if (trial > sizeof whole)
            bytes[trial - sizeof whole - 1] = (char)0xff;
        const size_t size = QT_MIN(trial, sizeof whole);
        const int file = open("model", O_WRONLY | O_CREAT | O_TRUNC, 0600);
        assert_true(write(file, bytes, size) == (ssize_t)size && !close(file));
        struct qt_model_index index = {0};
        qt_index_add(&index, "model");
        const struct qt_indexed_tensor *tensor = qt_index_find(&index, "w");
        struct qt_shape shape;
        int64_t slices;
        if (tensor && qt_indexed_weight(&index, tensor, &shape, &slices))
            assert_null(shape.operation->flaw(&shape, &(struct qt_label){""}));
        if (trial <= sizeof whole)
            assert_int_equal(tensor ? tensor->offset : -1, trial == sizeof whole ? 128 + 64 : -1);
        qt_index_free(&index);
    }
}

static void expanded_packs_give_way_to_plain_ones(void **state) {
    (void)state;
    struct qt_settings settings;
    struct qt_error error;
    assert_true(qt_settings_read(&settings, &error));
    strcpy(settings.variant, PACKED_VARIANT);
    struct qt_planner *planner =
        qt_planner_untuned(&settings, &(struct qt_plan_host){.present = false});
    struct qt_plan plans[3];
    struct qt_weight weights[3];
    for (int i = 0; i < 3; i++) {
        plans[i] = (struct qt_plan){.shape = qt_matmul_shape(QT_Q2_K, M, K, 0),
                                    .hold = QT_HOLD_EXPANDED,
                                    .reward = i,
                                    .pack_bytes = qt_matrix_bytes(QT_Q2_K, QT_EXPANDED, M, K)};
        weights[i] = (struct qt_weight){.tensor = {planner, .slices = 1, .plan = &plans[i]}};
    }
    struct qt_pack_store store;
    open_store(&store, 2 * (int64_t)plans[0].pack_bytes);
    admit(&store, weights, 3, false);
    for (int i = 0; i < 3; i++) {
        assert_non_null(weights[i].pack);
        assert_int_equal(weights[i].tensor.plan->hold, i == 2 ? QT_HOLD_EXPANDED : QT_HOLD_PACKED);
        qt_weight_drop_pack(&weights[i]);
    }
    qt_planner_free(planner);
}

// Packs a weight that lies in a mapping. Returns whether the middle of it is then resident.
static bool stays_resident(int flags, int access, const struct qt_plan *plan, bool others_read) {
    static uint8_t contents[BYTES + 64];
    memset(contents, 1, sizeof contents);
    const int file = open("model", O_RDWR | O_CREAT, 0600);
    assert_int_equal(write(file, contents, sizeof contents), sizeof contents);
    uint8_t *mapping = mmap(NULL, sizeof contents, PROT_READ | PROT_WRITE, flags,
                            flags & MAP_ANONYMOUS ? -1 : file, 0);
    close(file);
    assert_true(mapping != MAP_FAILED);
    memset(contents, 2, sizeof contents); // only a shared mapping passes this on to the file
    memcpy(mapping, contents, sizeof contents);
    assert_int_equal(mprotect(mapping, sizeof contents, access), 0);

    struct qt_pack_store store;
    struct qt_weight weight = {.tensor = {.slices = 1, .plan = plan}, .blocks = mapping + 32};
    struct qt_team team = {.workspace = qt_workspace_new()};
    open_store(&store, 2 * BYTES);
    admit(&store, &weight, 1, others_read);
    qt_weight_pack(&weight, &team, 0, 1);
    const bool resident = is_resident(mapping + BYTES / 2);
    assert_memory_equal(mapping, contents, sizeof contents);
    qt_weight_drop_pack(&weight);
    qt_workspace_free(team.workspace);
    munmap(mapping, sizeof contents);
    return resident;
}

static void gives_back_only_mapped_pages_that_nothing_reads(void **state) {
    (void)state;
    struct qt_plan both = packed;
    both.reads_original = true;
    assert_true(stays_resident(MAP_SHARED, PROT_READ, &both, false));
    assert_true(stays_resident(MAP_SHARED, PROT_READ, &packed, true));
    assert_true(stays_resident(MAP_PRIVATE | MAP_ANONYMOUS, PROT_READ, &packed, false));
    assert_true(stays_resident(MAP_PRIVATE, PROT_READ | PROT_WRITE, &packed, false));
    stays_resident(MAP_PRIVATE, PROT_READ, &packed, false); // may go to swap, but is not lost
    const bool resident = stays_resident(MAP_SHARED, PROT_READ, &packed, false);
    assert_true(!resident || QT_EMULATED); // qemu keeps such advice from the kernel
}

static void large_allocations_start_on_a_huge_page(void **state) {
    (void)state;
    const size_t bytes = (2 << 20) + 5;
    char *pages = qt_pages_new(bytes);
    assert_true(pages && (uintptr_t)pages % (2 << 20) == 0 && pages[0] == 0 &&
                pages[bytes - 1] == 0);
    qt_pages_free(pages, bytes);
    assert_null(qt_pages_new(SIZE_MAX - 1));
}

static void small_packs_share_huge_pages_and_are_dropped_singly(void **state) {
    (void)state;
    struct qt_weight weights[3];
    for (int i = 0; i < 3; i++)
        weights[i] = (struct qt_weight){.tensor = {.slices = 1, .position = i, .plan = &packed}};
    struct qt_pack_store store;
    open_store(&store, 3 * BYTES);
    admit(&store, weights, 3, false);
    assert_int_equal((uintptr_t)weights[0].pack % (2 << 20), 0);
    assert_ptr_equal(weights[2].pack, weights[0].pack + 2 * qt_whole_pages(BYTES));
    for (int i = 0; i < 3; i++)
        memset(weights[i].pack, i + 1, BYTES);
    qt_weight_drop_pack(&weights[1]);
    assert_true(weights[0].pack[BYTES - 1] == 1 && weights[2].pack[0] == 3);
    qt_weight_drop_pack(&weights[0]);
    qt_weight_drop_pack(&weights[2]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_most_rewarding_are_packed_first),
        cmocka_unit_test(the_default_budget_follows_what_is_available_now),
        cmocka_unit_test(packs_that_outgrow_their_originals_fit_the_memory),
        cmocka_unit_test(a_given_budget_leaves_room_for_the_cache),
        cmocka_unit_test(the_faster_way_takes_a_weight_without_a_pack),
        cmocka_unit_test(a_digest_sees_every_bit),
        cmocka_unit_test(another_layout_is_not_usable),
        cmocka_unit_test(an_index_takes_any_file),
        cmocka_unit_test(expanded_packs_give_way_to_plain_ones),
        cmocka_unit_test(gives_back_only_mapped_pages_that_nothing_reads),
        cmocka_unit_test(large_allocations_start_on_a_huge_page),
        cmocka_unit_test(small_packs_share_huge_pages_and_are_dropped_singly),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
