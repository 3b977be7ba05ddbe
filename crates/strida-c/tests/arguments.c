/* The conventions that all functions share, and what they do with bad arguments. */

#include "check.h"

static strida_tensor *out;

static void the_library_matches_its_header(void) {
    CHECK(strcmp(strida_version(), STRIDA_VERSION) == 0);
    CHECK(strstr("avx512 avx2 neon portable", strida_instruction_set()) != NULL);
    const char *names[] = {"bool", "i8",  "i16",  "i32", "i64", "u8",        "u16",       "u32",
                           "u64",  "f16", "bf16", "f32", "f64", "complex64", "complex128"};
    const int64_t sizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
    for (strida_dtype dtype = STRIDA_BOOL; dtype <= STRIDA_COMPLEX128; dtype++) {
        CHECK(strcmp(strida_dtype_name(dtype), names[dtype - 1]) == 0 && strida_dtype_size(dtype) == sizes[dtype - 1]);
        strida_tensor *x = OP(ones, NULL, LIST(3), dtype);
        CHECK(strida_tensor_dtype(x) == dtype && strida_tensor_byte_size(x) == 3 * sizes[dtype - 1]);
    }
}

static void an_error_names_the_operation_and_clears_the_results(void) {
    strida_tensor *a = OP(zeros, NULL, LIST(3, 4), STRIDA_F32), *q = a, *r = a;
    out = a;
    CHECK(strida_matmul(a, a, &out, &error) == STRIDA_ERROR_SHAPE && out == NULL);
    CHECK(strcmp(strida_error_message(error), "matmul: inner sizes differ: f32[3, 4] @ f32[3, 4]") == 0);
    CHECK(strcmp(strida_error_operation(error), "matmul") == 0);
    strida_error_release(error);
    error = NULL;

    CHECK(strida_qr(a, 7, &q, &r, NULL) == STRIDA_ERROR_VALUE && q == NULL && r == NULL);
}

static void each_kind_of_error_has_its_status(void) {
    strida_tensor *x = INTS("2", 1, 0), *bytes = OP(cast, x, STRIDA_U8);
    FAILS(AXIS, "flip", flip, x, LIST(1), &out);
    FAILS(INDEX, "take", take, x, INTS("1", 2), 0, &out);
    FAILS(DTYPE, "bitwise_and", bitwise_and, x, DOUBLES("", 1), &out);
    FAILS(OVERFLOW, "300", binary_scalar, STRIDA_BINARY_ADD, bytes, strida_scalar_int(300), &out);
    FAILS(ZERO_DIVISION, "zero", trunc_divide, x, x, &out);
    FAILS(LINALG, "singular", inv, DOUBLES("2 2", 1, 1, 1, 1), &out);
    FAILS(MEMORY, "zeros", zeros, NULL, LIST(INT64_C(1) << 55), STRIDA_F64, &out);
}

static void null_pointers_are_errors(void) {
    strida_tensor *x = DOUBLES("2", 1, 2), *missing = NULL;
    FAILS(VALUE, "strida_add: `y` is null", add, x, NULL, &out);
    FAILS(VALUE, "`out` is null", add, x, x, NULL);
    FAILS(VALUE, "`shape` is null", zeros, NULL, NULL, 2, STRIDA_F32, &out);
    FAILS(VALUE, "`tensors` has a null", concat, TENSORS(x, NULL), 0, &out);
    FAILS(VALUE, "`subscripts` is null", einsum, NULL, TENSORS(x), &out);
    FAILS(VALUE, "`data` is null", from_bytes, NULL, NULL, 8, STRIDA_F64, NONE, STRIDA_ROW_MAJOR, &out);
    FAILS(VALUE, "`data` is null", to_bytes, x, STRIDA_ROW_MAJOR, NULL, 16);
    FAILS(VALUE, "`pieces` is null", unstack, x, 0, NULL, 2);
    FAILS(VALUE, "`function` is null", map, x, NULL, NULL, NULL, STRIDA_F64, &out);
    FAILS(VALUE, "`tensor` is null", index, x, ITEMS(strida_selector, {STRIDA_SELECT_TENSOR}), &out);
    FAILS(VALUE, "`x` is null", assign, NULL, NONE, x);
    FAILS(VALUE, "`x` is null", assign, &missing, NONE, x);
    FAILS(VALUE, "`path` is null", npy_save, NULL, x);
    FAILS(VALUE, "`shape` is null", broadcast_shapes, LIST(1), LIST(2), NULL);

    CHECK(strida_tensor_dtype(NULL) == STRIDA_DTYPE_AUTO && strida_tensor_shape(NULL) == NULL);
    CHECK(!strida_tensor_can_mut(NULL) && strida_tensor_retain(NULL) == NULL);
    CHECK(strcmp(strida_error_message(NULL), "no error") == 0);
    strida_tensor_release(NULL);
    strida_string_free(NULL);
}

static void unknown_enums_are_errors(void) {
    strida_tensor *x = DOUBLES("1 1", 1);
    FAILS(VALUE, "`dtype` is 0", cast, x, STRIDA_DTYPE_AUTO, &out);
    FAILS(VALUE, "`dtype` is 16", cast, x, STRIDA_COMPLEX128 + 1, &out);
    FAILS(VALUE, "`dtype` is -1", sum, x, NONE, false, -1, &out);
    FAILS(VALUE, "no strida_unary_op", unary, INT32_MAX, x, &out);
    FAILS(VALUE, "no strida_binary_op", binary, INT32_MIN, x, x, &out);
    FAILS(VALUE, "`side` is 2", triangular_solve, x, x, &(strida_triangular_options){.side = 2}, &out);
    FAILS(VALUE, "no strida_scalar_kind", full, NULL, NONE, (strida_scalar){.kind = 9}, STRIDA_F32, &out);
    CHECK(strida_dtype_size(99) == 0 && strida_dtype_name(-1) == NULL && strida_error_new(STRIDA_OK, "") == NULL);
}

static void negative_and_overflowing_sizes_are_errors(void) {
    strida_tensor *x = DOUBLES("2", 1, 2);
    const int64_t two[] = {2};
    double values[2] = {0};
    FAILS(VALUE, "`shape` may not be negative: -3", zeros, NULL, LIST(2, -3), STRIDA_F32, &out);
    FAILS(VALUE, "length -1", zeros, NULL, two, -1, STRIDA_F32, &out);
    FAILS(VALUE, "length 9223372036854775807", zeros, NULL, two, INT64_MAX, STRIDA_F32, &out);
    FAILS(VALUE, "length -1", max, x, two, STRIDA_ALL_AXES, false, &out);
    FAILS(VALUE, "length -8", from_bytes, NULL, values, -8, STRIDA_F64, NONE, STRIDA_ROW_MAJOR, &out);
    FAILS(VALUE, "`k` may not be negative", top_k, x, -1, 0, false, &out, NULL);
    FAILS(SHAPE, "zeros", zeros, NULL, LIST(INT64_MAX, INT64_MAX), STRIDA_F32, &out);
    FAILS(SHAPE, "reshape", reshape, x, LIST(INT64_MIN, -1), STRIDA_ROW_MAJOR, &out);
    FAILS(SHAPE, "tile", tile, x, LIST(INT64_MAX), &out);
    FAILS(SHAPE, "pad", pad, x, ITEMS(strida_padding, {INT64_MAX, INT64_MAX, INT64_MAX}), strida_scalar_int(0), &out);
    FAILS(SHAPE, "as_strided", as_strided, x, LIST(2), LIST(INT64_MAX), 0, &out);
    FAILS(SHAPE, "borrow", borrow, NULL, values, STRIDA_F64, LIST(3), (int64_t[]){INT64_MIN}, 0, NULL, NULL, &out);
    FAILS(SHAPE, "expected 3 elements", from_bytes, NULL, values, 16, STRIDA_F64, LIST(3), STRIDA_ROW_MAJOR, &out);
    FAILS(SHAPE, "room for 16 bytes", to_bytes, x, STRIDA_ROW_MAJOR, values, 8);
    FAILS(VALUE, "1 places, for 2", unstack, x, 0, &out, 1);
    FAILS(VALUE, "UTF-8", einsum, "\xff", TENSORS(x), &out);
}

static void scalars_come_back_exactly(void) {
    strida_scalar s;
    OK(to_scalar, OP(full, NULL, NONE, strida_scalar_uint(UINT64_MAX), STRIDA_U64), &s);
    CHECK(s.kind == STRIDA_SCALAR_UINT && (uint64_t)s.integer == UINT64_MAX);
    OK(to_scalar, OP(full, NULL, NONE, strida_scalar_int(INT64_MIN + 1), STRIDA_I64), &s);
    CHECK(s.kind == STRIDA_SCALAR_INT && s.integer == INT64_MIN + 1 && s.real == (double)INT64_MIN);
    OK(to_scalar, OP(full, NULL, NONE, strida_scalar_bool(true), STRIDA_BOOL), &s);
    CHECK(s.kind == STRIDA_SCALAR_BOOL && s.integer == 1);
    OK(to_scalar, OP(full, NULL, NONE, strida_scalar_float(1.5), STRIDA_BF16), &s);
    CHECK(s.kind == STRIDA_SCALAR_FLOAT && s.real == 1.5);
    OK(to_scalar, OP(conj, OP(full, NULL, NONE, strida_scalar_complex(1, 2), STRIDA_COMPLEX64)), &s);
    CHECK(s.kind == STRIDA_SCALAR_COMPLEX && s.real == 1 && s.imag == -2);
}

static void types_are_inferred_without_data(void) {
    strida_dtype dtype;
    int64_t shape[3];
    OK(promote, STRIDA_U8, STRIDA_I8, &dtype);
    CHECK(dtype == STRIDA_I16);
    FAILS(DTYPE, "u64", promote, STRIDA_U64, STRIDA_I8, &dtype);
    OK(broadcast_shapes, LIST(4, 1), LIST(2, 1, 3), shape);
    CHECK(shape[0] == 2 && shape[1] == 4 && shape[2] == 3);
    FAILS(SHAPE, "broadcast", broadcast_shapes, LIST(2), LIST(3), shape);
}

void test_arguments(void) {
    RUN(the_library_matches_its_header);
    RUN(an_error_names_the_operation_and_clears_the_results);
    RUN(each_kind_of_error_has_its_status);
    RUN(null_pointers_are_errors);
    RUN(unknown_enums_are_errors);
    RUN(negative_and_overflowing_sizes_are_errors);
    RUN(scalars_come_back_exactly);
    RUN(types_are_inferred_without_data);
}
