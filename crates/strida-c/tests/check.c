/* Runs the tests that the arguments name: `cpu`, `gpu` and `exhaustion`. The first failure ends the program. */

#include "check.h"

#include <stdio.h>

enum { MOST_KEPT = 2048, MOST_AXES = 8 };

strida_error *error;
strida_tensor *places[1024];

static strida_tensor *kept[MOST_KEPT];
static int kept_count, passed;
static const char *running;

int main(int count, char **arguments) {
    for (int i = 1; i < count; i++) {
        if (strcmp(arguments[i], "gpu") == 0) {
            test_gpu();
            continue;
        }
        if (strcmp(arguments[i], "exhaustion") == 0) {
            test_exhaustion();
            continue;
        }
        test_arguments();
        test_buffers();
        test_contexts();
        test_exchange();
        test_files();
        test_kernels();
        test_mathematics();
        test_networks();
        test_operations();
    }
    printf("%d tests passed\n", passed);
    return passed == 0;
}

void run(const char *name, void (*test)(void)) {
    running = name;
    test();
    release_kept();
    passed++;
}

void check(bool holds, const char *text, const char *file, int line) {
    if (!holds) {
        fprintf(stderr, "%s:%d: %s failed: %s\n", file, line, running, text);
        exit(1);
    }
}

void succeeded(strida_status status, const char *file, int line) {
    check(status == STRIDA_OK && error == NULL, strida_error_message(error), file, line);
}

void failed(strida_status status, strida_status expected, const char *words, const char *file, int line) {
    check(status != STRIDA_OK && error != NULL, "the call succeeded", file, line);
    const char *message = strida_error_message(error);
    check(status == expected && strida_error_status(error) == expected && strstr(message, words), message, file, line);
    strida_error_release(error);
    error = NULL;
}

strida_tensor *keep(strida_tensor *x) {
    CHECK(kept_count < MOST_KEPT);
    return kept[kept_count++] = x;
}

void release_kept(void) {
    while (kept_count > 0) {
        strida_tensor_release(kept[--kept_count]);
        kept[kept_count] = NULL;
    }
    /* A pointer that stayed behind would hide a leak. */
    memset(places, 0, sizeof places);
}

void count_release(void *count) { ++*(int *)count; }

static int64_t parse_shape(const char *text, int64_t shape[MOST_AXES]) {
    int64_t rank = 0;
    for (char *rest = (char *)text; *rest;)
        shape[rank++] = strtol(rest, &rest, 10);
    return rank;
}

strida_tensor *tensor_of(const char *text, const double *values, int64_t count, strida_dtype dtype) {
    int64_t shape[MOST_AXES], rank = parse_shape(text, shape);
    strida_tensor *doubles, *x;
    OK(from_bytes, NULL, values, count * 8, STRIDA_F64, shape, rank, STRIDA_ROW_MAJOR, &doubles);
    OK(cast, keep(doubles), dtype, &x);
    return keep(x);
}

/* The elements of `x`, which the caller frees. */
static double *doubles_of(strida_tensor *x) {
    strida_tensor *on_host, *doubles;
    OK(to_context, x, NULL, &on_host);
    OK(cast, keep(on_host), STRIDA_F64, &doubles);
    double *values = malloc(strida_tensor_byte_size(keep(doubles)));
    OK(to_bytes, doubles, STRIDA_ROW_MAJOR, values, strida_tensor_byte_size(doubles));
    return values;
}

static void compare(strida_tensor *x, const int64_t *shape, int64_t rank, const double *values, int64_t count,
                    const char *file, int line) {
    check(x != NULL, "the tensor is null", file, line);
    bool agree = strida_tensor_rank(x) == rank && strida_tensor_length(x) == count &&
                 memcmp(strida_tensor_shape(x), shape, rank * sizeof *shape) == 0;
    double *found = doubles_of(x);
    for (int64_t i = 0; agree && i < count; i++)
        agree = fabs(found[i] - values[i]) <= 1e-6 * fmax(1, fabs(values[i]));
    free(found);
    char *text;
    OK(to_string, x, &text);
    check(agree, text, file, line);
    strida_string_free(text);
}

void expect(strida_tensor *x, const char *text, const double *values, int64_t count, const char *file, int line) {
    int64_t shape[MOST_AXES], rank = parse_shape(text, shape);
    compare(x, shape, rank, values, count, file, line);
}

void expect_same(strida_tensor *x, strida_tensor *y, const char *file, int line) {
    double *values = doubles_of(y);
    compare(x, strida_tensor_shape(y), strida_tensor_rank(y), values, strida_tensor_length(y), file, line);
    free(values);
}
