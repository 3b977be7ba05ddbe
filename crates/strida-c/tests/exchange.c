/* Memory that crosses the boundary: borrowed, and through DLPack. */

#include "check.h"

/* DLPack's layouts, written out here so that the library's are checked against something else. */
struct DLTensor {
    void *data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
};

struct DLManagedTensorVersioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct DLManagedTensorVersioned *);
    uint64_t flags;
    struct DLTensor tensor;
};

struct DLManagedTensor {
    struct DLTensor tensor;
    void *context;
    void (*deleter)(struct DLManagedTensor *);
};

enum { DL_CPU = 1, DL_CUDA = 2, DL_FLOAT = 2, DL_READ_ONLY = 1 };

static strida_tensor *out;
static strida_buffer *buffer;

static void borrowed_memory_is_released_after_its_last_view(void) {
    double values[] = {1, 2, 3, 4, 5, 6};
    int released = 0;
    strida_tensor *x;
    const void *first;
    OK(borrow, NULL, values + 4, STRIDA_F64, LIST(2, 2), (int64_t[]){-3, 1}, STRIDA_ACCESS_READ_ONLY, &released,
       count_release, &x);
    OK(tensor_data, x, &first);
    CHECK(first == values + 4 && strida_tensor_is_borrowed(x) && !strida_tensor_can_mut(x));
    strida_tensor *view = OP(transpose, x);
    OK(assign, &x, NONE, DOUBLES("", 0));
    strida_tensor_release(x);
    values[1] = 9;
    EXPECT(view, "2 2", 5, 9, 6, 3);
    CHECK(released == 0);
    release_kept();
    CHECK(released == 1);
}

static void a_result_never_sees_a_later_write_by_the_caller(void) {
    static float values[20000];
    strida_tensor *x =
        OP(borrow, NULL, values, STRIDA_F32, LIST(COUNT(values)), NULL, STRIDA_ACCESS_READ_ONLY, NULL, NULL);
    strida_tensor *doubled = OP(add, x, x), *cast = OP(cast, x, STRIDA_F32);
    values[0] = 1;
    EXPECT(OP(max, doubled, EVERY_AXIS, false), "", 0);
    EXPECT(OP(max, cast, EVERY_AXIS, false), "", 0);
}

static void owned_memory_is_written_in_place(void) {
    double *values = calloc(2, sizeof *values);
    OK(borrow, NULL, values, STRIDA_F64, LIST(2), NULL, STRIDA_ACCESS_OWNED, values, free, &out);
    OK(assign, &out, ITEMS(strida_selector, {STRIDA_SELECT_AT, 1}), DOUBLES("", 5));
    CHECK(values[1] == 5);
    strida_tensor_release(out);
}

static void memory_that_is_not_kept_is_released_before_the_call_returns(void) {
    double values[2] = {0};
    void *odd = (char *)values + 1;
    int released = 0;
    FAILS(VALUE, "`dtype`", borrow, NULL, values, 99, LIST(2), NULL, 0, &released, count_release, &out);
    FAILS(VALUE, "negative", borrow, NULL, values, STRIDA_F64, LIST(-2), NULL, 0, &released, count_release, &out);
    FAILS(VALUE, "null", borrow, NULL, NULL, STRIDA_F64, LIST(2), NULL, 0, &released, count_release, &out);
    FAILS(VALUE, "`out`", borrow, NULL, values, STRIDA_F64, LIST(2), NULL, 0, &released, count_release, NULL);
    FAILS(SHAPE, "borrow", borrow, NULL, values, STRIDA_F64, LIST(INT64_MAX), NULL, 0, &released, count_release, &out);
    FAILS(VALUE, "aligned", buffer_borrow, NULL, odd, STRIDA_F64, LIST(1), NULL, &released, count_release, &buffer);
    CHECK(released == 6);
    EXPECT(OP(borrow, NULL, odd, STRIDA_F64, LIST(1), NULL, STRIDA_ACCESS_FROZEN, &released, count_release), "1", 0);
    OP(borrow, NULL, NULL, STRIDA_F64, LIST(0), NULL, STRIDA_ACCESS_FROZEN, &released, count_release);
    CHECK(released == 8);
    release_kept();
    CHECK(released == 8);
}

static void a_buffer_writes_to_the_callers_memory(void) {
    double values[] = {1, 2, 3};
    int released = 0;
    OK(buffer_borrow, NULL, values + 2, STRIDA_F64, LIST(2), (int64_t[]){-2}, &released, count_release, &buffer);
    OK(buffer_write, buffer, NONE, INTS("2", 7, 8));
    CHECK(values[0] == 8 && values[1] == 2 && values[2] == 7);
    OK(buffer_discard, buffer);
    CHECK(released == 1);
    strida_buffer_release(buffer);
    CHECK(released == 1);
}

static void count_deletion(struct DLManagedTensorVersioned *managed) { count_release(managed->context); }

static void dlpack_comes_in_and_is_deleted_once(void) {
    float values[] = {1, 2, 3};
    int64_t shape[] = {2}, strides[] = {-1};
    int deleted = 0;
    const struct DLManagedTensorVersioned good = {
        1, 0, &deleted, count_deletion, 0, {values, DL_CPU, 0, 1, DL_FLOAT, 32, 1, shape, strides, 8}};
    struct DLManagedTensorVersioned managed = good;
    EXPECT(OP(from_dlpack, NULL, &managed), "2", 3, 2);
    CHECK(deleted == 0);
    release_kept();
    OK(buffer_from_dlpack, NULL, &managed, &buffer);
    OK(buffer_update, buffer, STRIDA_BINARY_MULTIPLY, FLOATS("", 10));
    strida_buffer_release(buffer);
    CHECK(deleted == 2 && values[0] == 1 && values[2] == 30);

    FAILS(VALUE, "`out`", from_dlpack, NULL, &managed, NULL);
    managed.flags = DL_READ_ONLY;
    FAILS(VALUE, "read-only", buffer_from_dlpack, NULL, &managed, &buffer);
    managed.tensor.lanes = 4;
    FAILS(DTYPE, "4 lanes", from_dlpack, NULL, &managed, &out);
    managed.tensor.device_type = DL_CUDA;
    FAILS(DEVICE, "not the host", from_dlpack, NULL, &managed, &out);
    managed = good, shape[0] = -2;
    FAILS(VALUE, "strida_from_dlpack", from_dlpack, NULL, &managed, &out);
    managed.major = 2;
    FAILS(VALUE, "version", from_dlpack, NULL, &managed, &out);
    FAILS(VALUE, "null", from_dlpack, NULL, NULL, &out);
    CHECK(deleted == 8);
}

static void dlpack_goes_out_and_outlives_its_handle(void) {
    struct DLManagedTensorVersioned *managed;
    OK(to_dlpack, OP(flip, FLOATS("2 2", 1, 2, 3, 4), LIST(0)), &managed);
    release_kept();
    struct DLTensor tensor = managed->tensor;
    CHECK(managed->major == 1 && managed->flags == DL_READ_ONLY && tensor.device_type == DL_CPU);
    CHECK(tensor.ndim == 2 && tensor.code == DL_FLOAT && tensor.bits == 32 && tensor.strides[0] == -2);
    CHECK(((float *)tensor.data)[0] == 3 && ((float *)tensor.data)[-1] == 2);
    managed->deleter(managed);

    strida_tensor *x = FLOATS("2", 1, 2);
    OK(buffer_new, x, &buffer);
    OK(buffer_to_dlpack, buffer, &managed);
    CHECK(managed->flags == 0);
    *(float *)managed->tensor.data = 5;
    managed->deleter(managed);
    EXPECT(OP(buffer_read, buffer), "2", 5, 2);
    strida_buffer_release(buffer);

    struct DLManagedTensor *legacy;
    OK(to_dlpack_legacy, x, &legacy);
    *(float *)legacy->tensor.data = 6;
    EXPECT(OP(from_dlpack_legacy, NULL, legacy), "2", 6, 2);
    EXPECT(x, "2", 1, 2);

    for (strida_dtype dtype = STRIDA_BOOL; dtype <= STRIDA_COMPLEX128; dtype++) {
        OK(to_dlpack, OP(ones, NULL, NONE, dtype), &managed);
        CHECK(strida_tensor_dtype(OP(from_dlpack, NULL, managed)) == dtype);
    }
}

void test_exchange(void) {
    RUN(borrowed_memory_is_released_after_its_last_view);
    RUN(a_result_never_sees_a_later_write_by_the_caller);
    RUN(owned_memory_is_written_in_place);
    RUN(memory_that_is_not_kept_is_released_before_the_call_returns);
    RUN(a_buffer_writes_to_the_callers_memory);
    RUN(dlpack_comes_in_and_is_deleted_once);
    RUN(dlpack_goes_out_and_outlives_its_handle);
}
