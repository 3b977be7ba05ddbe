/* The cases of calls.rs, from C. Each line has a name, and the nanoseconds of a call in the best batch. */

#include <math.h>

#include "bench.h"

enum { BATCHES = 15, SMALL_CALLS = 20000, LARGE_CALLS = 5 };

/* Times `call`, which may put a tensor in `out`, together with the release of that tensor. */
#define REPORT(name, calls, call)                                                                                      \
    do {                                                                                                               \
        double best = INFINITY;                                                                                        \
        for (int batch = 0; batch < BATCHES; batch++) {                                                                \
            double start = nanoseconds();                                                                              \
            for (int i = 0; i < calls; i++) {                                                                          \
                strida_tensor *out = NULL;                                                                             \
                check(call);                                                                                           \
                strida_tensor_release(out);                                                                            \
            }                                                                                                          \
            best = fmin(best, (nanoseconds() - start) / calls);                                                        \
        }                                                                                                              \
        printf("%s\t%.1f\n", name, best);                                                                              \
    } while (0)

static strida_tensor *ones(const int64_t *shape, int64_t rank) {
    strida_tensor *out;
    check(strida_ones(NULL, shape, rank, STRIDA_F32, &out, &error));
    return out;
}

int main(void) {
    const int64_t sixteen[] = {16}, last[] = {1}, four_by_four[] = {4, 4};
    strida_tensor *vector = ones(sixteen, 1), *matrix = ones((int64_t[]){8, 8}, 2), *output = ones(sixteen, 1);
    strida_tensor *large = ones((int64_t[]){1 << 22}, 1), *square = ones((int64_t[]){512, 512}, 2);
    strida_tensor *pair[] = {vector, vector};
    strida_tensor_type type = {STRIDA_F32, sixteen, 1};
    strida_selector part[] = {{STRIDA_SELECT_AT, 2}, {STRIDA_SELECT_RANGE, 1, 5}}, all = {STRIDA_SELECT_RANGE, 0, 16};
    strida_scalar two = strida_scalar_float(2);
    float values[16] = {0};
    strida_kernel *kernel;
    check(strida_prepare_binary(NULL, STRIDA_BINARY_ADD, type, type, &kernel, &error));

    REPORT("add, 16", SMALL_CALLS, strida_add(vector, vector, &out, &error));
    REPORT("multiply by a scalar, 16", SMALL_CALLS,
           strida_binary_scalar(STRIDA_BINARY_MULTIPLY, vector, two, &out, &error));
    REPORT("exp, 16", SMALL_CALLS, strida_exp(vector, &out, &error));
    REPORT("sum of an axis, 8 x 8", SMALL_CALLS, strida_sum(matrix, last, 1, false, STRIDA_DTYPE_AUTO, &out, &error));
    REPORT("matmul, 8 x 8", SMALL_CALLS, strida_matmul(matrix, matrix, &out, &error));
    REPORT("reshape", SMALL_CALLS, strida_reshape(vector, four_by_four, 2, STRIDA_ROW_MAJOR, &out, &error));
    REPORT("slice", SMALL_CALLS, strida_slice(matrix, part, 2, &out, &error));
    REPORT("copy in, 16", SMALL_CALLS,
           strida_from_bytes(NULL, values, sizeof values, STRIDA_F32, sixteen, 1, STRIDA_ROW_MAJOR, &out, &error));
    REPORT("prepared add into a tensor, 16", SMALL_CALLS, strida_kernel_run_into(kernel, pair, 2, &output, 1, &error));
    REPORT("prepared add, 16", SMALL_CALLS, strida_kernel_run(kernel, pair, 2, &out, 1, &error));
    REPORT("assign a slice, 16", SMALL_CALLS, strida_assign(&output, &all, 1, vector, &error));
    REPORT("add, 4M", LARGE_CALLS, strida_add(large, large, &out, &error) || strida_eval(&out, 1, &error));
    REPORT("sum, 4M", LARGE_CALLS, strida_sum(large, NULL, STRIDA_ALL_AXES, false, STRIDA_DTYPE_AUTO, &out, &error));
    REPORT("matmul, 512 x 512", LARGE_CALLS, strida_matmul(square, square, &out, &error));
    return 0;
}
