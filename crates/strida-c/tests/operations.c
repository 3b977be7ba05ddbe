/* Each argument of the array operations reaches its place. The numerics have their tests in Rust. */

#include "check.h"

#define SELECT(...) ITEMS(strida_selector, __VA_ARGS__)

static strida_tensor *six(void) { return DOUBLES("2 3", 1, 2, 3, 4, 5, 6); }

static void creation(void) {
    EXPECT(OP(zeros, NULL, LIST(2), STRIDA_F16), "2", 0, 0);
    EXPECT(OP(full, NULL, LIST(1, 2), strida_scalar_int(7), STRIDA_U8), "1 2", 7, 7);
    EXPECT(OP(eye, NULL, 2, 3, 1, STRIDA_F32), "2 3", 0, 1, 0, 0, 0, 1);
    EXPECT(OP(arange, NULL, strida_scalar_int(5), strida_scalar_int(0), strida_scalar_int(-2), STRIDA_I8), "3", 5, 3,
           1);

    int16_t columns[] = {1, 4, 2, 5, 3, 6}, back[6];
    strida_tensor *x = OP(from_bytes, NULL, columns, sizeof columns, STRIDA_I16, LIST(2, 3), STRIDA_COLUMN_MAJOR);
    SAME(x, six());
    CHECK(!strida_tensor_is_contiguous(x) && strida_tensor_is_contiguous(OP(contiguous, x)));
    OK(to_bytes, OP(contiguous, x), STRIDA_COLUMN_MAJOR, back, sizeof back);
    CHECK(memcmp(back, columns, sizeof back) == 0);
    OK(to_bytes, OP(from_bytes, NULL, NONE, STRIDA_F32, LIST(0, 2), STRIDA_ROW_MAJOR), STRIDA_ROW_MAJOR, NONE);
}

static void elementwise(void) {
    strida_tensor *x = DOUBLES("2", 0.5, 2), *y = DOUBLES("2", 3, -4);
    EXPECT(OP(negative, x), "2", -0.5, -2);
    EXPECT(OP(log1p, x), "2", log1p(0.5), log1p(2));
    EXPECT(OP(atan2, x, y), "2", atan2(0.5, 3), atan2(2, -4));
    EXPECT(OP(angle, OP(complex, x, y)), "2", atan2(3, 0.5), atan2(-4, 2));
    EXPECT(OP(unary, STRIDA_UNARY_TANH, x), "2", tanh(0.5), tanh(2));
    EXPECT(OP(binary, STRIDA_BINARY_GREATER_EQUAL, x, y), "2", false, true);
    EXPECT(OP(binary_scalar, STRIDA_BINARY_SUBTRACT, x, strida_scalar_int(1)), "2", -0.5, 1);
    EXPECT(OP(scalar_binary, STRIDA_BINARY_SUBTRACT, strida_scalar_int(1), x), "2", 0.5, -1);
    EXPECT(OP(select, OP(less, x, y), x, y), "2", 0.5, -4);
    EXPECT(OP(clamp, y, DOUBLES("", -1), x), "2", 0.5, -1);
    EXPECT(OP(clamp_scalar, y, strida_scalar_int(-1), strida_scalar_float(2.5)), "2", 2.5, -1);
}

/* A row in the middle of the table would renumber those after it, and so change the ABI. */
static void operations_keep_their_numbers(void) {
    CHECK(STRIDA_UNARY_ANGLE == 46 && STRIDA_BINARY_GREATER_EQUAL == 30);
}

static void reductions(void) {
    strida_tensor *x = six(), *bytes = OP(cast, INTS("2", 200, 100), STRIDA_U8);
    EXPECT(OP(sum, x, EVERY_AXIS, false, STRIDA_DTYPE_AUTO), "", 21);
    EXPECT(OP(sum, x, EVERY_AXIS, true, STRIDA_DTYPE_AUTO), "1 1", 21);
    SAME(OP(sum, x, NONE, false, STRIDA_DTYPE_AUTO), x);
    EXPECT(OP(sum, bytes, LIST(0), false, STRIDA_U8), "", 44);
    EXPECT(OP(prod, bytes, LIST(0), false, STRIDA_DTYPE_AUTO), "", 20000);
    EXPECT(OP(prod, bytes, LIST(0), false, STRIDA_U8), "", 32);
    EXPECT(OP(min, x, LIST(-1), true), "2 1", 1, 4);
    EXPECT(OP(max, x, LIST(0), false), "3", 4, 5, 6);
    EXPECT(OP(argmin, bytes, LIST(0), false), "", 1);
    EXPECT(OP(argmax, x, EVERY_AXIS, false), "", 5);
    EXPECT(OP(any, BOOLS("2", 0, 1), EVERY_AXIS, false), "", true);
    EXPECT(OP(all, BOOLS("2", 0, 1), EVERY_AXIS, false), "", false);
    EXPECT(OP(mean, x, LIST(1), false), "2", 2, 5);
    EXPECT(OP(var, x, LIST(0), false, 1), "3", 4.5, 4.5, 4.5);
    EXPECT(OP(std, x, LIST(0), false, 0), "3", 1.5, 1.5, 1.5);
}

static void scans(void) {
    strida_tensor *x = INTS("3", 2, 1, 3);
    EXPECT(OP(cumulative_sum, six(), 0, NULL), "2 3", 1, 2, 3, 5, 7, 9);
    EXPECT(OP(cumulative_prod, x, 0, &(strida_scan_options){.include_initial = true}), "4", 1, 2, 2, 6);
    EXPECT(OP(cumulative_min, x, -1, &(strida_scan_options){.reverse = true}), "3", 1, 1, 3);
    strida_tensor *highest = OP(cumulative_max, x, 0, &(strida_scan_options){.dtype = STRIDA_I8});
    EXPECT(highest, "3", 2, 2, 3);
    CHECK(strida_tensor_dtype(highest) == STRIDA_I8);
}

static void views(void) {
    strida_tensor *x = six(), *pieces[3];
    EXPECT(OP(reshape, x, LIST(-1, 2), STRIDA_ROW_MAJOR), "3 2", 1, 2, 3, 4, 5, 6);
    EXPECT(OP(reshape, x, LIST(6), STRIDA_COLUMN_MAJOR), "6", 1, 4, 2, 5, 3, 6);
    EXPECT(OP(transpose, x), "3 2", 1, 4, 2, 5, 3, 6);
    SAME(OP(permute, x, LIST(1, 0)), OP(transpose, x));
    SAME(OP(swap_axes, x, 0, -1), OP(transpose, x));
    EXPECT(OP(move_axes, OP(unsqueeze, x, 0), LIST(0), LIST(2)), "2 3 1", 1, 2, 3, 4, 5, 6);
    EXPECT(OP(squeeze, DOUBLES("1 2 1", 1, 2), LIST(0)), "2 1", 1, 2);
    EXPECT(OP(broadcast_to, DOUBLES("2", 1, 2), LIST(2, 2)), "2 2", 1, 2, 1, 2);
    EXPECT(OP(broadcast_in_dim, DOUBLES("2", 1, 2), LIST(2, 2), LIST(0)), "2 2", 1, 1, 2, 2);
    EXPECT(OP(as_strided, x, LIST(2, 2), LIST(-2, 1), 3), "2 2", 4, 5, 2, 3);
    EXPECT(OP(extract_diagonal, DOUBLES("2 2", 1, 2, 3, 4), 0, 1), "2", 1, 4);

    strida_tensor *flipped = OP(flip, x, LIST(1));
    const void *first;
    OK(tensor_data, flipped, &first);
    CHECK(strida_tensor_offset(flipped) == 2 && strida_tensor_strides(flipped)[1] == -1);
    CHECK(((const double *)first)[0] == 3 && ((const double *)first)[-2] == 1);

    OK(split, x, 1, LIST(1, 2), pieces, 2);
    EXPECT(keep(pieces[0]), "2 1", 1, 4);
    EXPECT(keep(pieces[1]), "2 2", 2, 3, 5, 6);
    OK(split, x, 1, NONE, pieces, 3);
    SAME(OP(concat, TENSORS(keep(pieces[0]), keep(pieces[1]), keep(pieces[2])), 1), x);
    OK(unstack, x, 0, pieces, 2);
    SAME(OP(stack, TENSORS(keep(pieces[0]), keep(pieces[1])), 1), OP(transpose, x));
}

static void the_data_of_deferred_work_lives_as_long_as_its_handle(void) {
    strida_tensor *x =
        OP(arange, NULL, strida_scalar_int(0), strida_scalar_int(20000), strida_scalar_int(1), STRIDA_F32);
    strida_tensor *reversed = OP(flip, OP(add, x, x), LIST(0));
    const void *first;
    OK(tensor_data, reversed, &first);
    OK(eval, TENSORS(OP(negative, reversed), OP(square, reversed)));
    CHECK(((const float *)first)[0] == 39998 && ((const float *)first)[-19998] == 2);
}

static void movement(void) {
    strida_tensor *x = DOUBLES("3", 1, 2, 3);
    EXPECT(OP(pad, x, ITEMS(strida_padding, {2, -1, 1}), strida_scalar_float(9)), "6", 9, 9, 1, 9, 2, 9);
    EXPECT(OP(tile, x, LIST(2, 1)), "2 3", 1, 2, 3, 1, 2, 3);
    EXPECT(OP(repeat, x, INTS("3", 2, 0, 1), 0), "3", 1, 1, 3);
    EXPECT(OP(roll, six(), LIST(1), LIST(-1)), "2 3", 3, 1, 2, 6, 4, 5);
    EXPECT(OP(tril, six(), 0), "2 3", 1, 0, 0, 4, 5, 0);
    EXPECT(OP(triu, six(), 1), "2 3", 0, 2, 3, 0, 0, 6);
    EXPECT(OP(embed_diagonal, DOUBLES("2", 1, 2), 0, 1), "2 2", 1, 0, 0, 2);
}

static void selectors(void) {
    strida_tensor *x = six(), *out;
    EXPECT(OP(slice, x, SELECT({STRIDA_SELECT_AT, -1}, {STRIDA_SELECT_RANGE, 1, INT64_MAX})), "2", 5, 6);
    EXPECT(OP(slice, x, SELECT({0}, {.step = -2})), "2 2", 3, 1, 6, 4);
    EXPECT(OP(slice, x,
              SELECT({STRIDA_SELECT_ELLIPSIS}, {STRIDA_SELECT_RANGE, 1, INT64_MIN, -1}, {STRIDA_SELECT_NEW_AXIS})),
           "2 2 1", 2, 1, 5, 4);
    strida_selector columns = {STRIDA_SELECT_TENSOR, .tensor = INTS("2", 2, 0)};
    EXPECT(OP(index, x, SELECT({0}, columns)), "2 2", 3, 1, 6, 4);
    FAILS(VALUE, "no view", slice, x, SELECT({0}, columns), &out);
}

static void a_write_is_in_place_only_for_the_only_reference(void) {
    strida_tensor *x;
    const void *before, *after;
    OK(copy, DOUBLES("3", 1, 2, 3), &x);
    OK(tensor_data, x, &before);
    CHECK(strida_tensor_can_mut(x));
    OK(assign, &x, SELECT({STRIDA_SELECT_AT, 0}), DOUBLES("", 7));
    OK(tensor_data, x, &after);
    CHECK(before == after);

    strida_tensor *other = keep(strida_tensor_retain(x));
    CHECK(!strida_tensor_can_mut(x));
    OK(assign, &x, SELECT({STRIDA_SELECT_TENSOR, .tensor = BOOLS("3", 0, 1, 0)}), DOUBLES("", 8));
    EXPECT(other, "3", 7, 2, 3);
    OK(assign, &x, SELECT({.step = -1}), x);
    FAILS(SHAPE, "", assign, &x, NONE, six());
    EXPECT(keep(x), "3", 3, 8, 7);
}

static void indexing_along_an_axis(void) {
    strida_tensor *x = six(), *picks = INTS("1 2", 2, 2), *updates = DOUBLES("1 2", 10, 20);
    EXPECT(OP(take, x, INTS("2", -1, 0), 1), "2 2", 3, 1, 6, 4);
    EXPECT(OP(index_add, x, INTS("2", 0, 0), DOUBLES("", 1), 1), "2 3", 3, 2, 3, 6, 5, 6);
    EXPECT(OP(take_along_axis, x, picks, 1), "2 2", 3, 3, 6, 6);
    EXPECT(OP(gather_along, x, picks, 1), "1 2", 3, 3);
    EXPECT(OP(scatter_along, x, picks, updates, 1, NULL), "2 3", 1, 2, 20, 4, 5, 6);
    const double combined[] = {20, 33, 600, 20, 3};
    for (strida_combine combine = STRIDA_COMBINE_SET; combine <= STRIDA_COMBINE_MIN; combine++)
        EXPECT(OP(scatter_along, x, picks, updates, 1, &(strida_scatter_options){combine}), "2 3", 1, 2,
               combined[combine], 4, 5, 6);
    EXPECT(OP(nonzero, BOOLS("2 2", 0, 1, 1, 1)), "2 3", 0, 1, 1, 1, 0, 1);
    EXPECT(OP(compress, x, BOOLS("3", 1, 0, 1), 1), "2 2", 1, 3, 4, 6);
}

static void stablehlo_indexing(void) {
    strida_tensor *x = six(), *starts = INTS("2 1", 9, 0);
    strida_gather_config windows = {.offset_dims = LIST(1),
                                    .operand_batching_dims = LIST(0),
                                    .start_indices_batching_dims = LIST(0),
                                    .start_index_map = LIST(1),
                                    .index_vector_dim = 1,
                                    .slice_sizes = LIST(1, 2)};
    EXPECT(OP(gather, x, starts, &windows), "2 2", 2, 3, 4, 5);
    strida_gather_config rows = {.offset_dims = LIST(1),
                                 .collapsed_slice_dims = LIST(0),
                                 .start_index_map = LIST(0),
                                 .index_vector_dim = 1,
                                 .slice_sizes = LIST(1, 3)};
    EXPECT(OP(gather, x, starts, &rows), "2 3", 4, 5, 6, 1, 2, 3);

    strida_scatter_config batched = {.update_window_dims = LIST(1),
                                     .input_batching_dims = LIST(0),
                                     .scatter_indices_batching_dims = LIST(0),
                                     .scatter_dims_to_operand_dims = LIST(1),
                                     .index_vector_dim = 1};
    EXPECT(OP(scatter, x, starts, DOUBLES("2 2", 10, 20, 30, 40), &batched, NULL), "2 3", 1, 2, 3, 30, 40, 6);
    strida_scatter_config whole = {.update_window_dims = LIST(1),
                                   .inserted_window_dims = LIST(0),
                                   .scatter_dims_to_operand_dims = LIST(0),
                                   .index_vector_dim = 1};
    EXPECT(OP(scatter, x, starts, x, &whole, &(strida_scatter_options){STRIDA_COMBINE_ADD}), "2 3", 5, 7, 9, 4, 5, 6);

    EXPECT(OP(dynamic_slice, x, INTS("2", 1, 5), LIST(1, 2)), "1 2", 5, 6);
    EXPECT(OP(dynamic_update_slice, x, DOUBLES("1 2", 8, 9), INTS("2", 1, 5)), "2 3", 1, 2, 3, 4, 8, 9);
}

static void sorting(void) {
    strida_tensor *x = INTS("4", 3, 1, 3, 0), *a, *b, *c, *d;
    EXPECT(OP(sort, x, 0, true), "4", 3, 3, 1, 0);
    EXPECT(OP(argsort, x, -1, false), "4", 3, 1, 0, 2);
    OK(top_k, x, 2, 0, true, &a, &b);
    EXPECT(keep(a), "2", 0, 1);
    EXPECT(keep(b), "2", 3, 1);
    EXPECT(OP(searchsorted, x, INTS("", 3), true, OP(argsort, x, 0, false)), "", 4);
    EXPECT(OP(searchsorted, INTS("3", 1, 3, 3), INTS("", 3), false, NULL), "", 1);
    EXPECT(OP(bincount, x, DOUBLES("4", 1, 2, 3, 4), 5), "5", 4, 2, 0, 4, 0);
    EXPECT(OP(median, x, EVERY_AXIS, true), "1", 2);
    const double quantiles[] = {0.75, 0, 1, 1, 0.5};
    for (strida_interpolation method = STRIDA_QUANTILE_LINEAR; method <= STRIDA_QUANTILE_MIDPOINT; method++)
        EXPECT(OP(quantile, x, DOUBLES("", 0.25), LIST(0), false, method), "", quantiles[method]);

    OK(unique, x, &(strida_unique_options){.indices = true, .inverse = true, .counts = true}, &a, &b, &c, &d);
    EXPECT(keep(a), "3", 0, 1, 3);
    EXPECT(keep(b), "3", 3, 1, 0);
    EXPECT(keep(c), "4", 2, 1, 2, 0);
    EXPECT(keep(d), "3", 1, 1, 2);
    OK(unique, INTS("2 2", 1, 2, 1, 2), &(strida_unique_options){.axis = &(int64_t){0}}, &a, &b, NULL, NULL);
    EXPECT(keep(a), "1 2", 1, 2);
    CHECK(b == NULL);
}

void test_operations(void) {
    RUN(creation);
    RUN(elementwise);
    RUN(operations_keep_their_numbers);
    RUN(reductions);
    RUN(scans);
    RUN(views);
    RUN(the_data_of_deferred_work_lives_as_long_as_its_handle);
    RUN(movement);
    RUN(selectors);
    RUN(a_write_is_in_place_only_for_the_only_reference);
    RUN(indexing_along_an_axis);
    RUN(stablehlo_indexing);
    RUN(sorting);
}
