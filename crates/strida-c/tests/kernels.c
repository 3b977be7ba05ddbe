/* Prepared kernels, symbolic sizes, and callbacks as kernels. */

#include "check.h"

static strida_tensor *out;
static strida_kernel *kernel;

static const strida_tensor_type PAIR = {STRIDA_F64, (const int64_t[]){2}, 1};

struct state {
    int released, calls;
    strida_status status;
    const char *message;
    strida_size *rows;
};

static strida_status sum_and_quotient(void *state, strida_tensor *const *inputs, strida_bindings *sizes,
                                      strida_tensor **outputs, strida_error **failure) {
    (void)sizes;
    ((struct state *)state)->calls++;
    strida_status status = strida_add(inputs[0], inputs[1], &outputs[0], failure);
    return status ? status : strida_trunc_divide(inputs[0], inputs[1], &outputs[1], failure);
}

static void a_kernel_is_traced_once_and_keeps_its_state(void) {
    struct state state = {0};
    strida_tensor *results[2];
    strida_dtype dtype;
    const int64_t *shape;
    int64_t rank;
    OK(prepare, NULL, ITEMS(strida_tensor_type, {STRIDA_I64, LIST(2, 1)}, {STRIDA_I64, LIST(3)}), 2, sum_and_quotient,
       &state, count_release, &kernel);
    OK(kernel_output, kernel, 1, &dtype, &shape, &rank);
    CHECK(dtype == STRIDA_I64 && rank == 2 && shape[0] == 2 && shape[1] == 3);
    CHECK(strida_kernel_input_count(kernel) == 2 && strida_kernel_output_count(kernel) == 2);
    FAILS(INDEX, "only 2", kernel_output, kernel, 2, NULL, NULL, NULL);

    strida_tensor *x = INTS("2 1", 6, -7);
    OK(kernel_run, kernel, TENSORS(x, INTS("3", 1, 1, 1)), results, 2);
    OK(kernel_run_into, kernel, TENSORS(x, INTS("3", 1, 2, 3)), results, 2);
    EXPECT(results[0], "2 3", 7, 8, 9, -6, -5, -4);
    EXPECT(results[1], "2 3", 6, 3, 2, -7, -3, -2);
    CHECK(state.calls == 1 && state.released == 0);

    FAILS(ZERO_DIVISION, "zero", kernel_run_into, kernel, TENSORS(x, INTS("3", 1, 0, 3)), results, 2);
    FAILS(SHAPE, "operand 1", kernel_run_into, kernel, TENSORS(x, x), results, 2);
    FAILS(VALUE, "2 results", kernel_run_into, kernel, TENSORS(x, INTS("3", 1, 2, 3)), results, 1);
    FAILS(VALUE, "null", kernel_run_into, kernel, TENSORS(x, x), TENSORS(results[0], NULL));
    FAILS(VALUE, "twice", kernel_run_into, kernel, TENSORS(x, x), TENSORS(results[0], results[0]));
    FAILS(VALUE, "1 places", kernel_run, kernel, TENSORS(x, INTS("3", 1, 2, 3)), &x, 1);
    CHECK(x == NULL);
    keep(results[0]);
    keep(results[1]);
    strida_kernel_release(kernel);
    CHECK(state.released == 1);
}

static void an_output_is_written_in_place_unless_it_is_shared(void) {
    strida_tensor *x = DOUBLES("2", 1, 2);
    const void *before, *after;
    OK(prepare_binary, NULL, STRIDA_BINARY_SUBTRACT, PAIR, PAIR, &kernel);
    OK(zeros, NULL, LIST(2), STRIDA_F64, &out);
    OK(tensor_data, out, &before);
    OK(kernel_run_into, kernel, TENSORS(DOUBLES("2", 10, 20), x), &out, 1);
    OK(tensor_data, out, &after);
    CHECK(before == after);

    strida_tensor *pair[] = {out, x};
    OK(kernel_run_into, kernel, pair, 2, pair, 1);
    out = pair[0];
    strida_tensor *other = keep(strida_tensor_retain(out));
    OK(kernel_run_into, kernel, TENSORS(x, x), &out, 1);
    EXPECT(other, "2", 8, 16);
    EXPECT(keep(out), "2", 0, 0);
    pair[0] = other;
    OK(kernel_run, kernel, pair, 2, pair, 1);
    EXPECT(keep(pair[0]), "2", 7, 14);
    strida_kernel_release(kernel);
}

static strida_status identity(void *state, strida_tensor *const *inputs, strida_bindings *sizes,
                              strida_tensor **outputs, strida_error **failure) {
    (void)state, (void)sizes, (void)failure;
    outputs[0] = strida_tensor_retain(inputs[0]);
    return STRIDA_OK;
}

static void results_go_to_the_callers_memory(void) {
    strida_tensor *x = DOUBLES("2", 1, 2);
    double values[3], unaligned[2];
    OK(prepare_unary, NULL, STRIDA_UNARY_NEGATIVE, PAIR, &kernel);
    OK(kernel_run_into_memory, kernel, &x, 1, ITEMS(strida_destination, {values, 16}));
    CHECK(values[0] == -1 && values[1] == -2);
    OK(kernel_run_into_memory, kernel, TENSORS(OP(flip, x, LIST(0))),
       ITEMS(strida_destination, {(char *)values + 1, 16}));
    memcpy(unaligned, (char *)values + 1, 16);
    CHECK(unaligned[0] == -2 && unaligned[1] == -1);
    FAILS(SHAPE, "8 bytes", kernel_run_into_memory, kernel, &x, 1, ITEMS(strida_destination, {values, 8}));
    FAILS(VALUE, "null", kernel_run_into_memory, kernel, &x, 1, ITEMS(strida_destination, {NULL, 16}));
    FAILS(VALUE, "1 results", kernel_run_into_memory, kernel, &x, 1, NONE);
    strida_kernel_release(kernel);

    OK(prepare, NULL, &PAIR, 1, 1, identity, NULL, NULL, &kernel);
    OK(kernel_run_into_memory, kernel, &x, 1, ITEMS(strida_destination, {values, 16}));
    CHECK(values[0] == 1 && values[1] == 2);
    strida_kernel_release(kernel);
}

static void a_result_does_not_show_borrowed_memory(void) {
    double values[] = {1, 2};
    strida_tensor *x = OP(borrow, NULL, values, STRIDA_F64, LIST(2), NULL, STRIDA_ACCESS_READ_ONLY, NULL, NULL);
    OK(prepare, NULL, &PAIR, 1, 1, identity, NULL, NULL, &kernel);
    OK(kernel_run, kernel, &x, 1, &out, 1);
    values[0] = 9;
    EXPECT(keep(out), "2", 1, 2);
    strida_kernel_release(kernel);
}

static void a_failed_run_leaves_its_operands_in_place(void) {
    strida_tensor *x = DOUBLES("3", 1, 2, 3), *list[] = {x, x};
    OK(prepare_unary, NULL, STRIDA_UNARY_NEGATIVE, PAIR, &kernel);
    FAILS(SHAPE, "operand 0", kernel_run, kernel, list, 1, list, 2);
    CHECK(list[0] == x && list[1] == NULL);
    FAILS(VALUE, "`kernel` is null", kernel_run, NULL, list, 1, list, 1);
    CHECK(list[0] == x);
    strida_kernel_release(kernel);
}

static strida_status refuse(void *user_data, strida_tensor *const *inputs, strida_bindings *sizes,
                            strida_tensor **outputs, strida_error **failure) {
    struct state *state = user_data;
    identity(state, inputs, sizes, outputs, failure);
    *failure = strida_error_new(state->status, state->message);
    return state->status;
}

static strida_status peek(void *state, strida_tensor *const *inputs, strida_bindings *sizes, strida_tensor **outputs,
                          strida_error **failure) {
    (void)state, (void)sizes, (void)outputs;
    const void *data;
    return strida_tensor_data(inputs[0], &data, failure);
}

static void the_failure_of_a_function_reaches_the_caller(void) {
    struct state state = {.status = STRIDA_ERROR_AXIS, .message = "not today"};
    FAILS(AXIS, "not today", prepare, NULL, &PAIR, 1, 1, refuse, &state, count_release, &kernel);
    state.message = NULL;
    FAILS(AXIS, "it returned", prepare, NULL, &PAIR, 1, 1, refuse, &state, count_release, &kernel);
    state.status = -5;
    FAILS(VALUE, "it returned -5", prepare, NULL, &PAIR, 1, 1, refuse, &state, count_release, &kernel);
    FAILS(VALUE, "gave 1 of its 2", prepare, NULL, &PAIR, 1, 2, identity, &state, count_release, &kernel);
    FAILS(VALUE, "`output_count`", prepare, NULL, &PAIR, 1, INT64_MAX, identity, &state, count_release, &kernel);
    FAILS(TRACE, "", prepare, NULL, &PAIR, 1, 1, peek, &state, count_release, &kernel);
    FAILS(SHAPE, "add", prepare, NULL, ITEMS(strida_tensor_type, PAIR, {STRIDA_F64, LIST(3)}), 2, sum_and_quotient,
          &state, count_release, &kernel);
    CHECK(state.released == 7);
}

/* This status goes through the library as a panic. */
static void a_panic_stops_at_the_boundary(void) {
    struct state state = {.status = STRIDA_ERROR_INTERNAL, .message = "broken"};
    FAILS(INTERNAL, "broken", prepare, NULL, &PAIR, 1, 1, refuse, &state, count_release, &kernel);
    CHECK(state.released == 1);
    EXPECT(OP(negative, DOUBLES("", 1)), "", -1);
}

static strida_status into_rows(void *state, strida_tensor *const *inputs, strida_bindings *sizes,
                               strida_tensor **outputs, strida_error **failure) {
    int64_t rows;
    strida_status status = strida_size_evaluate(((struct state *)state)->rows, sizes, &rows, failure);
    return status ? status : strida_reshape(inputs[0], LIST(rows, -1), STRIDA_ROW_MAJOR, outputs, failure);
}

static void symbolic_sizes_are_bound_by_a_run_or_ahead(void) {
    enum { N, TWO, SUM, PRODUCT, DIFFERENCE, QUOTIENT, SIZES };
    strida_size *sizes[SIZES];
    strida_bindings *bindings;
    strida_kernel *bound;
    const int64_t *shape;
    int64_t value;
    OK(size_variable, "n", 1, 6, &sizes[N]);
    OK(size_constant, 2, &sizes[TWO]);
    OK(size_add, sizes[N], sizes[TWO], &sizes[SUM]);
    OK(size_multiply, sizes[SUM], sizes[N], &sizes[PRODUCT]);
    OK(size_subtract, sizes[PRODUCT], sizes[TWO], &sizes[DIFFERENCE]);
    OK(size_divide, sizes[N], sizes[TWO], &sizes[QUOTIENT]);
    OK(bindings_new, ITEMS(strida_binding, {"n", 6}), &bindings);
    OK(size_evaluate, sizes[DIFFERENCE], bindings, &value);
    CHECK(value == 46);

    struct state state = {.rows = sizes[QUOTIENT]};
    OK(prepare_symbolic, NULL, ITEMS(strida_symbolic_type, {STRIDA_F64, &sizes[N], 1}), 1, into_rows, &state,
       count_release, &kernel);
    OK(kernel_run, kernel, TENSORS(DOUBLES("4", 1, 2, 3, 4)), &out, 1);
    EXPECT(keep(out), "2 2", 1, 2, 3, 4);
    FAILS(SHAPE, "bounds", kernel_run, kernel, TENSORS(OP(zeros, NULL, LIST(8), STRIDA_F64)), &out, 1);
    FAILS(SHAPE, "not bound", kernel_output, kernel, 0, NULL, &shape, NULL);
    OK(kernel_bind, kernel, bindings, &bound);
    strida_kernel_release(kernel);
    OK(kernel_output, bound, 0, NULL, &shape, NULL);
    CHECK(shape[0] == 3 && shape[1] == 2 && state.released == 0);
    strida_kernel_release(bound);
    CHECK(state.released == 1);
    strida_bindings_release(bindings);
    for (int i = 0; i < SIZES; i++)
        strida_size_release(sizes[i]);
}

static void a_size_has_a_limited_number_of_operations(void) {
    strida_size *one, *sum, *next;
    strida_bindings *bindings;
    int64_t value;
    OK(size_constant, 1, &one);
    OK(size_constant, 0, &sum);
    for (int operations = 0; operations < 1000; operations++) {
        if (operations == 500)
            FAILS(VALUE, "1000 operations", size_multiply, sum, sum, &next);
        OK(size_add, sum, one, &next);
        strida_size_release(sum);
        sum = next;
    }
    FAILS(VALUE, "1000 operations", size_add, sum, one, &next);
    OK(bindings_new, NONE, &bindings);
    OK(size_evaluate, sum, bindings, &value);
    CHECK(value == 1000);
    strida_bindings_release(bindings);
    strida_size_release(sum);
    strida_size_release(one);
}

static double cube_root(void *state, double x) { return (void)state, cbrt(x); }
static double digits(void *state, double x, double y) { return (void)state, 10 * x + y; }
static int64_t last_digit(void *state, int64_t x) { return (void)state, x % 10; }

static strida_status cube_roots(void *state, strida_tensor *const *inputs, strida_bindings *sizes,
                                strida_tensor **outputs, strida_error **failure) {
    (void)sizes;
    return strida_map(inputs[0], cube_root, state, count_release, STRIDA_DTYPE_AUTO, outputs, failure);
}

static void a_callback_is_a_kernel(void) {
    int released = 0;
    strida_tensor *roots = OP(map, FLOATS("2", 8, -27), cube_root, &released, count_release, STRIDA_DTYPE_AUTO);
    EXPECT(roots, "2", 2, -3);
    EXPECT(OP(zip, INTS("2 1", 1, 2), FLOATS("2", 0.5, 3), digits, &released, count_release, STRIDA_F64), "2 2", 10.5,
           13, 20.5, 23);
    EXPECT(OP(map_int, OP(full, NULL, NONE, strida_scalar_int(INT64_MAX), STRIDA_I64), last_digit, &released,
              count_release, STRIDA_U8),
           "", 7);
    FAILS(DTYPE, "real", map, OP(complex, roots, roots), cube_root, &released, count_release, STRIDA_F64, &out);
    CHECK(strida_tensor_dtype(roots) == STRIDA_F32 && released == 4);

    OK(prepare, NULL, &PAIR, 1, 1, cube_roots, &released, NULL, &kernel);
    OK(kernel_run, kernel, TENSORS(DOUBLES("2", 1, 64)), &out, 1);
    EXPECT(keep(out), "2", 1, 4);
    CHECK(released == 4);
    strida_kernel_release(kernel);
    CHECK(released == 5);
}

void test_kernels(void) {
    RUN(a_kernel_is_traced_once_and_keeps_its_state);
    RUN(an_output_is_written_in_place_unless_it_is_shared);
    RUN(results_go_to_the_callers_memory);
    RUN(a_result_does_not_show_borrowed_memory);
    RUN(a_failed_run_leaves_its_operands_in_place);
    RUN(the_failure_of_a_function_reaches_the_caller);
    RUN(a_panic_stops_at_the_boundary);
    RUN(symbolic_sizes_are_bound_by_a_run_or_ahead);
    RUN(a_size_has_a_limited_number_of_operations);
    RUN(a_callback_is_a_kernel);
}
