// The preloaded hook opens hwloc, SQLite and Jansson when it first needs them. A host therefore
// starts where they are missing, and its own copies of them are never displaced.
//
// Each function that the hook calls is defined here and forwards to the library. Without the
// library it fails as the real one can. One that is not listed makes the hook need its library
// again, which the test of its symbols shows.
#include "dispatch/ggml/process/process.h"

#include <dlfcn.h>
#include <errno.h>
#include <hwloc.h>
#include <jansson.h>
#include <sqlite3.h>
#include <stdarg.h>

struct library {
    const char *file, *purpose;
    void *_Atomic handle;
    atomic_bool has_failed;
};

static struct library hwloc = {.file = "libhwloc.so.15", .purpose = "the tuning database"},
                      sqlite = {.file = "libsqlite3.so.0", .purpose = "the tuning database"},
                      jansson = {.file = "libjansson.so.4", .purpose = "files of JSON"};

static void *function_in(struct library *library, const char *name) {
    if (!library->handle && !library->has_failed)
        library->handle = dlopen(library->file, RTLD_NOW);
    void *function = library->handle ? dlsym(library->handle, name) : NULL;
    if (function)
        return function;
    const char *cause = dlerror();
    if (!atomic_exchange(&library->has_failed, true))
        qt_log(1, "going on without %s: %s", library->purpose, cause ? cause : library->file);
    errno = ELIBACC;
    return NULL;
}

static void *remembered(void *_Atomic *known, struct library *library, const char *name) {
    if (!atomic_load(known))
        atomic_store(known, function_in(library, name));
    return atomic_load(known);
}

#define REAL(library, name)                                                                        \
    static void *_Atomic known;                                                                    \
    __typeof__(name) *real = remembered(&known, &(library), #name)

// clang-format off
#define PARAMETERS_0() void
#define PARAMETERS_1(A) __typeof__(A) a
#define PARAMETERS_2(B, ...) __typeof__(B) b, PARAMETERS_1(__VA_ARGS__)
#define PARAMETERS_3(C, ...) __typeof__(C) c, PARAMETERS_2(__VA_ARGS__)
#define PARAMETERS_4(D, ...) __typeof__(D) d, PARAMETERS_3(__VA_ARGS__)
#define PARAMETERS_5(E, ...) __typeof__(E) e, PARAMETERS_4(__VA_ARGS__)
#define PARAMETERS_6(F, ...) __typeof__(F) f, PARAMETERS_5(__VA_ARGS__)
#define PARAMETERS_7(G, ...) __typeof__(G) g, PARAMETERS_6(__VA_ARGS__)
#define PARAMETERS_8(H, ...) __typeof__(H) h, PARAMETERS_7(__VA_ARGS__)
#define ARGUMENTS_0
#define ARGUMENTS_1 a
#define ARGUMENTS_2 b, a
#define ARGUMENTS_3 c, b, a
#define ARGUMENTS_4 d, c, b, a
#define ARGUMENTS_5 e, d, c, b, a
#define ARGUMENTS_6 f, e, d, c, b, a
#define ARGUMENTS_7 g, f, e, d, c, b, a
#define ARGUMENTS_8 h, g, f, e, d, c, b, a

#define FORWARD(library, result, name, failure, count, ...) \
    result name(PARAMETERS_##count(__VA_ARGS__)) { \
        REAL(library, name); \
        return real ? real(ARGUMENTS_##count) : (failure); \
    }

// Each row has the result, the name, the result without the library, and the parameters.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#define HWLOC(result, name, ...) FORWARD(hwloc, result, hwloc_##name, __VA_ARGS__)
HWLOC(hwloc_bitmap_t, bitmap_alloc, NULL, 0)
HWLOC(int, bitmap_and, -1, 3, hwloc_bitmap_t, hwloc_const_bitmap_t, hwloc_const_bitmap_t)
HWLOC(void, bitmap_fill, (void)0, 1, hwloc_bitmap_t)
HWLOC(void, bitmap_free, (void)0, 1, hwloc_bitmap_t)
HWLOC(int, bitmap_intersects, 0, 2, hwloc_const_bitmap_t, hwloc_const_bitmap_t)
HWLOC(int, bitmap_isincluded, 0, 2, hwloc_const_bitmap_t, hwloc_const_bitmap_t)
HWLOC(int, bitmap_isset, 0, 2, hwloc_const_bitmap_t, unsigned)
HWLOC(int, bitmap_iszero, 1, 1, hwloc_const_bitmap_t)
HWLOC(int, bitmap_next, -1, 2, hwloc_const_bitmap_t, int)
HWLOC(int, bitmap_only, -1, 2, hwloc_bitmap_t, unsigned)
HWLOC(int, cpukinds_get_by_cpuset, -1, 3, hwloc_topology_t, hwloc_const_bitmap_t, unsigned long)
HWLOC(int, cpukinds_get_info, -1, 7, hwloc_topology_t, unsigned, hwloc_bitmap_t, int *, unsigned *, struct hwloc_info_s **, unsigned long)
HWLOC(int, get_cpubind, -1, 3, hwloc_topology_t, hwloc_cpuset_t, int)
HWLOC(hwloc_obj_type_t, get_depth_type, HWLOC_OBJ_MACHINE, 2, hwloc_topology_t, int)
HWLOC(int, get_membind, -1, 4, hwloc_topology_t, hwloc_bitmap_t, hwloc_membind_policy_t *, int)
HWLOC(hwloc_obj_t, get_obj_by_depth, NULL, 3, hwloc_topology_t, int, unsigned)
HWLOC(int, get_type_depth, HWLOC_TYPE_DEPTH_UNKNOWN, 2, hwloc_topology_t, hwloc_obj_type_t)
HWLOC(int, compare_types, 0, 2, hwloc_obj_type_t, hwloc_obj_type_t)
HWLOC(int, obj_type_is_dcache, 0, 1, hwloc_obj_type_t)
HWLOC(int, set_area_membind, -1, 6, hwloc_topology_t, const void *, size_t, hwloc_const_bitmap_t, hwloc_membind_policy_t, int)
HWLOC(int, set_cpubind, -1, 3, hwloc_topology_t, hwloc_const_cpuset_t, int)
HWLOC(void, topology_destroy, (void)0, 1, hwloc_topology_t)
HWLOC(hwloc_const_cpuset_t, topology_get_allowed_cpuset, NULL, 1, hwloc_topology_t)
HWLOC(int, topology_init, -1, 1, hwloc_topology_t *)
HWLOC(int, topology_load, -1, 1, hwloc_topology_t)
HWLOC(int, topology_set_components, -1, 3, hwloc_topology_t, unsigned long, const char *)
HWLOC(int, topology_set_flags, -1, 2, hwloc_topology_t, unsigned long)

#define SQLITE(result, name, ...) FORWARD(sqlite, result, sqlite3_##name, __VA_ARGS__)
typedef void sql_function(sqlite3_context *, int, sqlite3_value **);
SQLITE(int, backup_finish, SQLITE_ERROR, 1, sqlite3_backup *)
SQLITE(sqlite3_backup *, backup_init, NULL, 4, sqlite3 *, const char *, sqlite3 *, const char *)
SQLITE(int, backup_step, SQLITE_ERROR, 2, sqlite3_backup *, int)
SQLITE(int, bind_double, SQLITE_ERROR, 3, sqlite3_stmt *, int, double)
SQLITE(int, bind_int, SQLITE_ERROR, 3, sqlite3_stmt *, int, int)
SQLITE(int, bind_int64, SQLITE_ERROR, 3, sqlite3_stmt *, int, sqlite3_int64)
SQLITE(int, bind_null, SQLITE_ERROR, 2, sqlite3_stmt *, int)
SQLITE(int, bind_text, SQLITE_ERROR, 5, sqlite3_stmt *, int, const char *, int, sqlite3_destructor_type)
SQLITE(int, bind_value, SQLITE_ERROR, 3, sqlite3_stmt *, int, const sqlite3_value *)
SQLITE(int, busy_timeout, SQLITE_ERROR, 2, sqlite3 *, int)
SQLITE(int, changes, 0, 1, sqlite3 *)
SQLITE(int, close, SQLITE_OK, 1, sqlite3 *)
SQLITE(int, column_count, 0, 1, sqlite3_stmt *)
SQLITE(sqlite3_value *, column_value, NULL, 2, sqlite3_stmt *, int)
SQLITE(int, create_function, SQLITE_ERROR, 8, sqlite3 *, const char *, int, int, void *, sql_function *, sql_function *, void (*)(sqlite3_context *))
SQLITE(const char *, db_filename, "", 2, sqlite3 *, const char *)
SQLITE(int, db_readonly, 1, 2, sqlite3 *, const char *)
SQLITE(int, drop_modules, SQLITE_ERROR, 2, sqlite3 *, const char **)
SQLITE(const char *, errmsg, "SQLite is not installed", 1, sqlite3 *)
SQLITE(int, exec, SQLITE_ERROR, 5, sqlite3 *, const char *, sqlite3_callback, void *, char **)
SQLITE(int, extended_errcode, SQLITE_CANTOPEN, 1, sqlite3 *)
SQLITE(int, file_control, SQLITE_ERROR, 4, sqlite3 *, const char *, int, void *)
SQLITE(int, finalize, SQLITE_OK, 1, sqlite3_stmt *)
SQLITE(int, limit, 0, 3, sqlite3 *, int, int)
SQLITE(int, open_v2, SQLITE_CANTOPEN, 4, const char *, sqlite3 **, int, const char *)
SQLITE(int, prepare_v2, SQLITE_ERROR, 5, sqlite3 *, const char *, int, sqlite3_stmt **, const char **)
SQLITE(int, reset, SQLITE_ERROR, 1, sqlite3_stmt *)
SQLITE(void, result_int, (void)0, 2, sqlite3_context *, int)
SQLITE(void, result_text, (void)0, 4, sqlite3_context *, const char *, int, sqlite3_destructor_type)
SQLITE(int, step, SQLITE_ERROR, 1, sqlite3_stmt *)
SQLITE(int, system_errno, 0, 1, sqlite3 *)
SQLITE(void *, user_data, NULL, 1, sqlite3_context *)
SQLITE(int, value_bytes, 0, 1, sqlite3_value *)
SQLITE(double, value_double, 0, 1, sqlite3_value *)
SQLITE(int, value_int, 0, 1, sqlite3_value *)
SQLITE(sqlite3_int64, value_int64, 0, 1, sqlite3_value *)
SQLITE(const unsigned char *, value_text, NULL, 1, sqlite3_value *)
SQLITE(int, value_type, SQLITE_NULL, 1, sqlite3_value *)

#define JANSSON(result, name, ...) FORWARD(jansson, result, json_##name, __VA_ARGS__)
JANSSON(json_t *, array, NULL, 0)
JANSSON(int, array_append_new, -1, 2, json_t *, json_t *)
JANSSON(void, delete, (void)0, 1, json_t *)
JANSSON(int, dump_file, -1, 3, const json_t *, const char *, size_t)
JANSSON(int, dumpf, -1, 3, const json_t *, FILE *, size_t)
JANSSON(json_t *, integer, NULL, 1, json_int_t)
JANSSON(json_t *, object, NULL, 0)
JANSSON(int, object_set_new, -1, 3, json_t *, const char *, json_t *)
JANSSON(int, object_update, -1, 2, json_t *, json_t *)
// clang-format on

// Only for the options that take an int and a pointer to one.
int sqlite3_db_config(sqlite3 *db, int option, ...) {
    REAL(sqlite, sqlite3_db_config);
    va_list arguments;
    va_start(arguments, option);
    const int value = va_arg(arguments, int);
    int *result = va_arg(arguments, int *);
    va_end(arguments);
    return real ? real(db, option, value, result) : SQLITE_ERROR;
}

json_t *json_pack(const char *format, ...) {
    REAL(jansson, json_vpack_ex);
    va_list arguments;
    va_start(arguments, format);
    json_t *value = real ? real(NULL, 0, format, arguments) : NULL;
    va_end(arguments);
    return value;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
