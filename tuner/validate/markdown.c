// Whatever comes from a file, a program or the environment goes into a code span or a code block.
#include "tuner/validate/markdown.h"

#include "kernels/compiler.h"
#include "tuner/cli/output.h"
#include "tuner/validate/evidence.h"
#include "variants/operation.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *text_of(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "unknown";
}

static double number_of(const json_t *object, const char *key) {
    const json_t *number = json_object_get(object, key);
    return json_is_number(number) ? json_number_value(number) : NAN;
}

// A span's fence must be longer than any run of backticks in it.
static void print_code(const char *text) {
    char *safe = qt_printable(text);
    size_t longest = 0;
    for (const char *at = safe; (at = strchr(at, '`')); at += strspn(at, "`"))
        longest = QT_MAX(longest, strspn(at, "`"));
    char *fence = memset(qt_need(calloc(longest + 2, 1)), '`', longest + 1);
    const char *padding = longest ? " " : "";
    printf("%s%s%s%s%s", fence, padding, safe, padding, fence);
    free(fence);
    free(safe);
}

static void print_item(const char *label, const char *text) {
    printf("- %s", label);
    print_code(text);
    putchar('\n');
}

static void print_list_item(const char *label, const json_t *texts) {
    for (size_t i = 0; i < json_array_size(texts); i++) {
        printf("%s%s", i ? ", " : "- ", i ? "" : label);
        print_code(json_string_value(json_array_get(texts, i)));
    }
    if (json_array_size(texts))
        putchar('\n');
}

static void print_summary(const json_t *result) {
    const json_t *failures = json_object_get(result, "failures");
    printf("# qtune validate: %s\n\n",
           json_is_true(json_object_get(result, "passed")) ? "PASS" : "FAIL");
    for (size_t i = 0; i < json_array_size(failures); i++)
        print_item("**Failed:** ", json_string_value(json_array_get(failures, i)));
    print_item("Model: ", text_of(result, "model"));
    print_list_item("Formats: ", json_object_get(result, "formats"));
    print_item("KV cache: ", text_of(result, "cache_type"));
    print_item("Machine: ", text_of(result, "machine"));
    print_item("llama.cpp: ", text_of(result, "llama_cpp"));
    printf("- qtune: %s, kernels %s\n", text_of(result, "version"), text_of(result, "revision"));
    if (!isnan(number_of(result, "threads")))
        printf("- Threads: %.0f\n", number_of(result, "threads"));
    print_list_item("Variables: ", json_object_get(result, "variables"));
}

static void print_kernels(const json_t *verify, const json_t *checked_run) {
    const json_t *wrong = json_object_get(verify, "wrong");
    const json_t *check = json_object_get(json_object_get(checked_run, "stats"), "check");
    printf("\n## Kernels\n\n");
    if (wrong)
        printf("- %.0f of %.0f pairs of variant and format match the reference.\n",
               number_of(verify, "checked") - (double)json_array_size(wrong),
               number_of(verify, "checked"));
    for (size_t i = 0; i < json_array_size(wrong); i++) {
        const json_t *pair = json_array_get(wrong, i);
        printf("  - %s by %s: ", text_of(pair, "format"), text_of(pair, "variant"));
        print_code(text_of(pair, "failure"));
        putchar('\n');
    }
    if (!(number_of(check, "outputs") > 0)) {
        printf("- No product was checked inside llama.cpp.\n");
        return;
    }
    printf("- Inside llama.cpp, %.0f of %.0f outputs sampled from %.0f products match its\n"
           "  dequantizer in float64. The worst error is %.3g times the bound.\n",
           number_of(check, "outputs") - number_of(check, "failures"), number_of(check, "outputs"),
           number_of(check, "products"), number_of(check, "worst"));
    const char *name;
    json_t *counts;
    json_object_foreach(json_object_get(json_object_get(checked_run, "stats"), "operations"), name,
                        counts) {
        check = json_object_get(counts, "check");
        if (strcmp(name, qt_operation_at(0)->name) != 0 && number_of(check, "outputs") > 0)
            printf(
                "- So do %.0f of %.0f outputs from %.0f %s nodes, at worst %.3g times the bound.\n",
                number_of(check, "outputs") - number_of(check, "failures"),
                number_of(check, "outputs"), number_of(check, "nodes"), name,
                number_of(check, "worst"));
    }
}

static void print_lead(double lead) {
    if (isnan(lead))
        printf(" beyond the top %d |", QT_CANDIDATES);
    else
        printf(" %.3f |", lead);
}

static void print_divergences(const json_t *divergences) {
    printf("\n| prompt | first differs at | stock token | hooked token | stock lead | hooked lead "
           "|\n|---:|---:|---:|---:|---:|---:|\n");
    for (size_t i = 0; i < json_array_size(divergences); i++) {
        const json_t *first = json_array_get(divergences, i);
        if (json_is_null(first)) {
            printf("| %zu | never | | | | |\n", i + 1);
            continue;
        }
        printf("| %zu | %.0f | %.0f | %.0f |", i + 1, number_of(first, "step"),
               number_of(first, "stock_token"), number_of(first, "hooked_token"));
        print_lead(number_of(first, "stock_lead"));
        print_lead(number_of(first, "hooked_lead"));
        putchar('\n');
    }
}

static void print_tokens(const json_t *tokens, const json_t *control_flags) {
    const json_int_t tier = json_integer_value(json_object_get(tokens, "tier"));
    printf("\n## Greedy tokens\n\n");
    if (tier == 1)
        printf("Tier 1: identical");
    else if (tier == 2)
        printf("Tier 2: they part only at ties within %.2f in log-probability", QT_NEAR_TIE);
    else if (tier == 3)
        printf("Tier 3: the drift is at most %g times the control's", QT_DRIFT_FACTOR);
    else
        printf("No tier holds");
    printf(", over %d prompts of %d steps.\nDrift from stock in log-probability: %.3g rms.\n",
           QT_PROMPTS, QT_STEPS, number_of(tokens, "drift"));
    if (!isnan(number_of(tokens, "control_drift"))) {
        printf("Drift of the control, `llama-server");
        for (size_t i = 0; i < json_array_size(control_flags); i++)
            printf(" %s", json_string_value(json_array_get(control_flags, i)));
        printf("`: %.3g rms.\n", number_of(tokens, "control_drift"));
    }
    if (tier != 1)
        print_divergences(json_object_get(tokens, "divergences"));
}

static void print_embeddings(const json_t *embeddings) {
    printf("\n## Embeddings\n\n");
    if (isnan(number_of(embeddings, "tier")))
        printf("No tier holds");
    else
        printf("Tier %.0f", number_of(embeddings, "tier"));
    printf(": over %d prompts, they differ from stock's by at most %.3g of their length.\n",
           QT_PROMPTS, number_of(embeddings, "drift"));
    if (!isnan(number_of(embeddings, "control_drift")))
        printf("The control's differ by %.3g.\n", number_of(embeddings, "control_drift"));
}

static void print_speed_row(const json_t *speed, const char *phase, const char *count) {
    const double stock = number_of(json_object_get(speed, "stock"), phase),
                 hooked = number_of(json_object_get(speed, "hooked"), phase);
    printf("| %s | %.0f | %.1f | %.1f | %.2f |\n", phase, number_of(speed, count), stock, hooked,
           hooked / stock);
}

static void print_speed(const json_t *speed) {
    printf(
        "\n## Speed\n\nTokens per second, from one request each. Speed is no part of the verdict."
        "\n\n| | tokens | stock | hooked | ratio |\n|---|---:|---:|---:|---:|\n");
    print_speed_row(speed, "prompt", "prompt_tokens");
    if (number_of(speed, "generated_tokens") > 0)
        print_speed_row(speed, "generation", "generated_tokens");
}

static void print_run(const char *name, const json_t *run) {
    const json_t *stats = json_object_get(run, "stats");
    printf("| %s | %s | ", name, json_is_true(json_object_get(run, "finished")) ? "yes" : "no");
    if (!json_is_object(stats)) {
        printf("no hook | | |\n");
        return;
    }
    printf("%.0f | %.0f |", number_of(stats, "taken"), number_of(stats, "handed_off"));
    const char *variant;
    json_t *count;
    json_object_foreach(json_object_get(stats, "variants"), variant, count) {
        printf(" `%s`", variant);
    }
    printf(" |\n");
}

static void print_log(const char *name, const json_t *log) {
    if (json_array_size(log))
        printf("\nFrom the log of the %s run:\n\n", name);
    for (size_t i = 0; i < json_array_size(log); i++)
        qt_line("    %s", json_string_value(json_array_get(log, i)));
}

static void print_runs(json_t *runs) {
    printf("\n## Runs\n\n| run | finished | products taken | handed off | variants |\n"
           "|---|---|---:|---:|---|\n");
    const char *name;
    json_t *run;
    json_object_foreach(runs, name, run) {
        print_run(name, run);
    }
    json_object_foreach(runs, name, run) {
        print_log(name, json_object_get(run, "log"));
    }
}

void qt_print_validation(const json_t *result) {
    json_t *runs = json_object_get(result, "runs");
    print_summary(result);
    print_kernels(json_object_get(result, "verify"),
                  json_object_get(runs, qt_run_names[QT_RUN_CHECKED]));
    if (json_is_object(json_object_get(result, "tokens")))
        print_tokens(json_object_get(result, "tokens"), json_object_get(result, "control_flags"));
    if (json_is_object(json_object_get(result, "embeddings")))
        print_embeddings(json_object_get(result, "embeddings"));
    if (json_is_object(json_object_get(result, "speed")))
        print_speed(json_object_get(result, "speed"));
    print_runs(runs);
}
